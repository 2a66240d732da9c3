// Package triggers turns what happens to a server's repositories into runs: webhooks, pushes, ticks, dispatches and other runs.
package triggers

import (
	"baton/internal/base/notify"
	"baton/internal/server/api/githubjson"
	"baton/internal/server/forges"
	"baton/internal/server/repos/mirror"
	"baton/internal/server/runs/scheduler"
	"context"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

// Config is what an Intake works with.
type Config struct {
	*scheduler.Scheduler
	Depot  mirror.Depot
	Forges *forges.Pool
	// CatchUp is the time between looks for webhooks that did not arrive.
	CatchUp time.Duration
	// Site is for the URLs in payloads.
	Site              githubjson.Site
	ArtifactRetention int
}

// Intake is safe for concurrent use.
type Intake struct {
	Config
	// lifetime bounds the fetches, which requests share and so must not cancel.
	lifetime context.Context
	working  sync.WaitGroup
	trees    *lru.Cache[treeKey, *tree]
	inbox    notify.Signal
	// handling holds the ids of the repositories whose deliveries have a worker.
	handling sync.Map
	// unwanted holds the failed webhooks that have been fetched, so that one of no interest is fetched once.
	unwanted *lru.Cache[string, bool]

	mu      sync.Mutex
	syncers map[int64]*syncer
}

// New returns an intake that works until ctx ends.
func New(ctx context.Context, config Config) *Intake {
	in := &Intake{Config: config, lifetime: ctx, syncers: map[int64]*syncer{}, inbox: notify.NewSignal()}
	in.unwanted, _ = lru.New[string, bool](4096)
	in.trees, _ = lru.New[treeKey, *tree](32) // which fails only for a size below 1
	return in
}

// Run watches repositories, schedules and runs. It returns once the intake's life has ended.
func (in *Intake) Run() {
	var loops sync.WaitGroup
	loops.Go(func() { notify.Signal(nil).Loop(in.lifetime, in.Log, "polling repositories", time.Second/2, in.poll) })
	loops.Go(func() {
		notify.Signal(nil).Loop(in.lifetime, in.Log, "firing schedules", time.Second, in.fireSchedules)
	})
	loops.Go(func() { in.Events.Loop(in.lifetime, in.Log, "following runs", 5*time.Second, in.followRuns) })
	loops.Go(func() { in.inbox.Loop(in.lifetime, in.Log, "handling webhooks", time.Second/4, in.emptyInbox) })
	loops.Go(func() {
		notify.Signal(nil).Loop(in.lifetime, in.Log, "catching up with forges", in.CatchUp, in.catchUpWithForges)
	})
	loops.Wait()
}

// Wait returns when no fetch is under way. Nothing may ask for one any more.
func (in *Intake) Wait() { in.working.Wait() }
