// Package triggers turns what happens to a server's repositories into runs:
// webhooks, pushes, schedules, dispatches and other runs.
package triggers

import (
	"baton/internal/base/notify"
	"baton/internal/server/api/githubjson"
	"baton/internal/server/forges"
	"baton/internal/server/identity/secrets"
	"baton/internal/server/repos"
	"baton/internal/server/repos/mirror"
	"baton/internal/server/runs/scheduler"
	"baton/internal/storage/database"
	"context"
	"log/slog"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	// cachedTrees is how many commits' workflows are kept in memory.
	cachedTrees = 32
	// rememberedFetches is how many of the webhooks that were fetched from a forge's record are remembered.
	rememberedFetches = 4096
)

// Scheduler is where runs begin.
type Scheduler interface {
	Start(ctx context.Context, r repos.Repository, guard func(*database.Tx) bool, starts []scheduler.Start) ([]int64, error)
	Rerun(ctx context.Context, request scheduler.Rerun) error
	Incomplete(ctx context.Context, runID int64) bool
	Approve(ctx context.Context, runID int64, actor string) error
	Withdraw(ctx context.Context, repositoryID int64, pull int, actor string) error
}

// Config is what a Service works with.
type Config struct {
	DB        database.DB
	Vault     *secrets.Vault
	Scheduler Scheduler
	// RunEvents is raised when the scheduler has left an event for the workflows that listen for workflow_run.
	RunEvents notify.Signal
	Mirrors   *mirror.Store
	Forges    *forges.Service
	// CatchUp is the time between looks for webhooks that did not arrive.
	CatchUp time.Duration
	// Site is for the URLs in payloads.
	Site githubjson.Site
	// ArtifactRetention is in days.
	ArtifactRetention int
	Loops             *notify.Loops
	Log               *slog.Logger
}

// Service watches for events, and starts the runs that they ask for. It is safe for concurrent use.
type Service struct {
	db                database.DB
	vault             *secrets.Vault
	scheduler         Scheduler
	runEvents         notify.Signal
	mirrors           *mirror.Store
	forges            *forges.Service
	catchUpInterval   time.Duration
	site              githubjson.Site
	artifactRetention int
	loops             *notify.Loops
	log               *slog.Logger

	// lifetime bounds the fetches. Requests share those, and so must not cancel them.
	lifetime context.Context
	workers  sync.WaitGroup
	trees    *lru.Cache[treeKey, *tree]
	inbox    notify.Signal
	// handling holds the ids of the repositories whose deliveries have a worker.
	handling sync.Map
	// fetchedWebhooks holds the ids of the failed webhooks that have been fetched, so that one of no interest is fetched once.
	fetchedWebhooks *lru.Cache[string, bool]

	mu      sync.Mutex
	syncers map[int64]*syncer
}

// New returns a service that works until lifetime ends.
func New(lifetime context.Context, config Config) *Service {
	s := &Service{
		db:                config.DB,
		vault:             config.Vault,
		scheduler:         config.Scheduler,
		runEvents:         config.RunEvents,
		mirrors:           config.Mirrors,
		forges:            config.Forges,
		catchUpInterval:   config.CatchUp,
		site:              config.Site,
		artifactRetention: config.ArtifactRetention,
		loops:             config.Loops,
		log:               config.Log,
		lifetime:          lifetime,
		inbox:             notify.NewSignal(),
		syncers:           map[int64]*syncer{},
	}
	// lru.New fails only for a size below 1.
	s.fetchedWebhooks, _ = lru.New[string, bool](rememberedFetches)
	s.trees, _ = lru.New[treeKey, *tree](cachedTrees)
	return s
}

// Run watches repositories, schedules, runs, the inbox and forges. It returns once the service's lifetime has ended.
func (s *Service) Run() {
	var running sync.WaitGroup
	loop := func(what string, wake notify.Signal, interval time.Duration, work func(context.Context) error) {
		running.Go(func() { s.loops.Run(s.lifetime, notify.Loop{What: what, Wake: wake, Interval: interval, Work: work}) })
	}
	loop("polling repositories", nil, time.Second/2, s.poll)
	loop("firing schedules", nil, time.Second, s.fireSchedules)
	loop("following runs", s.runEvents, 5*time.Second, s.followRuns)
	loop("handling webhooks", s.inbox, time.Second/4, s.emptyInbox)
	loop("catching up with forges", nil, s.catchUpInterval, s.catchUpWithForges)
	running.Wait()
}

// Wait returns when no fetch is under way. Call it only when nothing can ask for a fetch any more.
func (s *Service) Wait() { s.workers.Wait() }
