// Package scheduler carries out the planner's decisions on a server: it queues jobs, leases them to
// runners and recovers them. The database holds all of its state, and each transition is one transaction.
package scheduler

import (
	"baton/internal/base/notify"
	"baton/internal/server/identity/secrets"
	"baton/internal/server/metrics"
	"baton/internal/server/runs/logstore"
	"baton/internal/storage/database"
	"baton/internal/storage/jobtoken"
	"context"
	"log/slog"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

// Limits are an administrator's.
type Limits struct {
	// Lease is how long a runner may stay silent.
	Lease        time.Duration
	QueueTimeout time.Duration
	// RetryDelay is the pause before a job's first retry. Each later one is twice as long.
	RetryDelay time.Duration
	MaxRetries int
	// Quarantine is how long a runner gets no jobs after repeated failures.
	Quarantine time.Duration
}

// DefaultLimits returns the documented defaults.
func DefaultLimits() Limits {
	return Limits{
		Lease:        20 * time.Second,
		QueueTimeout: 24 * time.Hour,
		RetryDelay:   5 * time.Second,
		MaxRetries:   2,
		Quarantine:   10 * time.Minute,
	}
}

// Config is what a scheduler works with.
type Config struct {
	Limits
	DB        database.DB
	Vault     *secrets.Vault
	Logs      logstore.Store
	Authority *jobtoken.Authority
	Metrics   *metrics.Metrics
	Log       *slog.Logger
	// Released is called when an attempt at a job has ended, to clear up after it.
	Released func(ctx context.Context, jobKey string) error
}

// Scheduler is safe for concurrent use.
type Scheduler struct {
	Config
	// Changes wakes those who follow a run, by its id. Events is raised for a new row in run_events, and Checks for one that is due.
	Changes        notify.Hub[int64]
	Events, Checks notify.Signal

	// The plans are used only within a transaction.
	plans   *lru.Cache[int64, *livePlan]
	bundles *lru.Cache[string, *bundle]

	// work wakes the dispatcher, and polls a runner's waiting Poll.
	work  notify.Signal
	polls notify.Hub[int64]
	ready roster
	grace grace
}

// New returns a scheduler, which hands out no job until Run.
func New(config Config) *Scheduler {
	s := &Scheduler{Config: config, Events: notify.NewSignal(), Checks: notify.NewSignal(), work: notify.NewSignal()}
	s.plans, _ = lru.New[int64, *livePlan](256) // which fails only for a size below 1
	s.bundles, _ = lru.New[string, *bundle](128)
	return s
}

// Run hands out jobs and watches deadlines, until ctx ends.
func (s *Scheduler) Run(ctx context.Context) {
	var loops sync.WaitGroup
	loops.Go(func() { s.work.Loop(ctx, s.Log, "handing out jobs", time.Second, s.dispatch) })
	loops.Go(func() {
		notify.Signal(nil).Loop(ctx, s.Log, "checking deadlines", min(s.Lease/20, time.Second/4), s.checkDeadlines)
	})
	if s.DB.Shared() {
		loops.Go(func() { notify.Signal(nil).Loop(ctx, s.Log, "listening to the other servers", time.Second, s.listen) })
	}
	loops.Wait()
}
