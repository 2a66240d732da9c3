// Package triggers turns what happens to a server's repositories into runs:
// webhooks, pushes, schedules, dispatches and other runs.
//
// Each event but a dispatch first becomes a delivery in the inbox. The loops that all repositories share only move rows.
// Whatever reads a workflow or waits for another machine is done by a crew, in a lane of its repository.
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
	"golang.org/x/sync/semaphore"
)

// rememberedFetches is how many of the webhooks that were fetched from a forge's record are remembered.
const rememberedFetches = 4096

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
	// Dir is the server's folder.
	Dir       string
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
	started  database.Time
	inbox    notify.Signal
	spool    *spool
	trees    *treeCache

	// The lanes of fetchCrew are the ids of repositories.
	fetchCrew              *crew[int64]
	webhookCrew, eventCrew *crew[queue]
	catchUpCrew            *crew[catchUp]

	// memory is what large events share. The others are turns: for parsing a large file, and for a try after a crash.
	memory, largeFiles, suspects *semaphore.Weighted
	// tries holds the context.CancelFunc of each try that is under way, by the id of its delivery.
	tries sync.Map
	// fetchedWebhooks holds the ids of the failed webhooks that have been fetched, so that one of no interest is fetched once.
	fetchedWebhooks *lru.Cache[string, bool]

	mu sync.Mutex
	// progress says how far each lane of catchUpCrew has got.
	progress map[catchUp]catchUpProgress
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
		started:           database.At(time.Now()),
		spool:             newSpool(config.Dir),
		trees:             newTreeCache(),
		memory:            semaphore.NewWeighted(sharedMemory),
		largeFiles:        semaphore.NewWeighted(1),
		suspects:          semaphore.NewWeighted(1),
		progress:          map[catchUp]catchUpProgress{},
	}
	// lru.New fails only for a size below 1.
	s.fetchedWebhooks, _ = lru.New[string, bool](rememberedFetches)
	s.fetchCrew = newCrew(lifetime, &s.workers, s.fetchAndReport)
	s.webhookCrew = newCrew(lifetime, &s.workers, s.handleNext)
	s.eventCrew = newCrew(lifetime, &s.workers, s.handleNext)
	s.catchUpCrew = newCrew(lifetime, &s.workers, s.catchUpAndReport)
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
	loop("handling deliveries", s.inbox, time.Second/4, s.emptyInbox)
	loop("catching up with forges", nil, s.catchUpInterval, s.catchUpWithForges)
	loop("correcting stored times", nil, time.Minute, s.correctTimes)
	running.Wait()
}

// Wait returns when no fetch is under way. Call it only when nothing can ask for a fetch any more.
func (s *Service) Wait() { s.workers.Wait() }
