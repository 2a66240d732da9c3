// Package scheduler is a server's queue: it starts runs, leases their jobs to runners, and recovers them.
//
// The database holds all of its state, and each transition is one transaction, which is a change. What follows from
// a transition is decided by packages drive and retry, as in `baton run`.
package scheduler

import (
	"baton/internal/base/notify"
	"baton/internal/engine/retry"
	"baton/internal/server/identity/secrets"
	"baton/internal/server/metrics"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"baton/internal/storage/jobtoken"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// Limits are set by an administrator.
type Limits struct {
	// Lease is how long a runner may stay silent.
	Lease time.Duration
	// QueueTimeout is how long a job may wait for a runner, or anything for a concurrency group.
	QueueTimeout time.Duration
	Retries      retry.Limits
	// Quarantine is how long a runner gets no jobs after repeated failures.
	Quarantine time.Duration
}

// DefaultLimits returns the documented defaults.
func DefaultLimits() Limits {
	return Limits{
		Lease:        20 * time.Second,
		QueueTimeout: 24 * time.Hour,
		Retries:      retry.DefaultLimits(),
		Quarantine:   10 * time.Minute,
	}
}

// Checks notes, within a transaction, that a forge's checks have fallen behind.
type Checks interface {
	// MarkJob follows a change of a job.
	MarkJob(tx *database.Tx, run store.Run, jobID int64)
	// MarkApproval follows a change in whether a fork's run is approved.
	MarkApproval(tx *database.Tx, run store.Run)
	// Retire follows the end of an attempt, for the checks of earlier attempts that it has not replaced.
	Retire(tx *database.Tx, run store.Run)
}

// Config is what a scheduler works with.
type Config struct {
	Limits    Limits
	DB        database.DB
	Vault     *secrets.Vault
	Authority *jobtoken.Authority
	Checks    Checks
	Metrics   *metrics.Metrics
	Loops     *notify.Loops
	Log       *slog.Logger
	// AfterTry is called when a try of a job has ended, to clear up after it.
	AfterTry func(ctx context.Context, jobKey string) error
}

// Scheduler is safe for concurrent use.
type Scheduler struct {
	// Changes wakes those who follow a run, by its id.
	Changes notify.Hub[int64]
	// Events is raised when a run has left word for the workflows that listen for workflow_run.
	Events notify.Signal

	limits    Limits
	db        database.DB
	vault     *secrets.Vault
	authority *jobtoken.Authority
	checks    Checks
	metrics   *metrics.Metrics
	loops     *notify.Loops
	log       *slog.Logger
	afterTry  func(ctx context.Context, jobKey string) error

	plans planCache
	// Large plans are read one at a time for changes, and one at a time for viewers. So are large tasks encoded.
	warming, showing, encoding *semaphore.Weighted
	decisionsAtOnce            int

	// work wakes the dispatcher, behind the loop for runs that are behind, and polls a runner's waiting Poll, by its id.
	work   notify.Signal
	behind notify.Signal
	polls  notify.Hub[int64]
	ready  roster
	// linedUp is set once no queued job lacks its line.
	linedUp atomic.Bool

	// Only changes use these.
	grace       grace
	clockMended time.Time
}

// New returns a scheduler, which hands out no job until Run.
func New(config Config) *Scheduler {
	return &Scheduler{
		Events:    notify.NewSignal(),
		limits:    config.Limits,
		db:        config.DB,
		vault:     config.Vault,
		authority: config.Authority,
		checks:    config.Checks,
		metrics:   config.Metrics,
		loops:     config.Loops,
		log:       config.Log,
		afterTry:  config.AfterTry,

		plans:           newPlanCache(),
		warming:         semaphore.NewWeighted(1),
		showing:         semaphore.NewWeighted(1),
		encoding:        semaphore.NewWeighted(1),
		decisionsAtOnce: decisionsAtOnce,
		work:            notify.NewSignal(),
		behind:          notify.NewSignal(),
	}
}

// Run hands out jobs and watches deadlines, until ctx ends.
func (s *Scheduler) Run(ctx context.Context) {
	var running sync.WaitGroup
	start := func(loop notify.Loop) { running.Go(func() { s.loops.Run(ctx, loop) }) }
	start(notify.Loop{What: "handing out jobs", Wake: s.work, Interval: time.Second, Work: s.dispatch})
	start(notify.Loop{What: "continuing large runs", Wake: s.behind, Interval: time.Second, Work: s.continueRuns})
	deadlineInterval := min(s.limits.Lease/20, time.Second/4)
	start(notify.Loop{What: "checking deadlines", Interval: deadlineInterval, Work: s.checkDeadlines})
	start(notify.Loop{What: "ending long waits", Interval: deadlineInterval, Work: s.endWaits})
	if s.db.Shared() {
		start(notify.Loop{What: "listening to the other servers", Interval: time.Second, Work: s.listen, Endless: true})
	}
	running.Wait()
}
