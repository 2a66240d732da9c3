// Package coordinator is the queue of `baton run`. It keeps in memory what a server keeps in its database:
// the jobs that wait for a slot, their tries and the concurrency groups. What to do with them comes from
// packages drive and retry, as on a server.
package coordinator

import (
	"baton/internal/base/mask"
	"baton/internal/engine/drive"
	"baton/internal/engine/plan"
	"baton/internal/engine/policy"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"baton/internal/job"
	"baton/internal/runner"
	"baton/internal/workflow/expr"
	"sync"
)

// Observer is told that there is something new to read. It must not block, or call back.
type Observer interface {
	// LogGrew follows a write to the log file of one of a job's tries.
	LogGrew(name, path string)
	// JobEnded follows the last LogGrew of a job.
	JobEnded(name string, job report.Job)
}

// Config is what a coordinator works with.
type Config struct {
	// Planners has one for each workflow that the event starts.
	Planners []*plan.Planner
	Policy   policy.Policy
	Secrets  *expr.Object
	// RunnerName is what the reports of retried jobs call this machine.
	RunnerName string
	// JobMemory is the most memory that this machine gives a job, or 0.
	JobMemory int64
	LogDir    string
	Observer  Observer
}

// Coordinator is safe for concurrent use.
type Coordinator struct {
	config Config
	masker mask.Masker
	driver drive.Driver

	mu sync.Mutex
	// changed signals that the queue has grown, or that the runs have ended.
	changed sync.Cond
	// jobs holds every job that a planner has started, and queue those among them that wait for a slot.
	jobs  map[plan.Member]*queuedJob
	queue []*queuedJob
	// open counts the jobs that have not ended.
	open int
	// halted is why nothing more may start.
	halted string
	// cancelled records a Cancel that came in time to matter.
	cancelled bool
}

// New starts the runs.
func New(config Config) *Coordinator {
	c := &Coordinator{config: config, jobs: map[plan.Member]*queuedJob{}}
	c.changed.L = &c.mu
	c.driver = drive.Driver{
		Runs:   planners(config.Planners),
		Groups: drive.MemoryGroups{},
		Jobs:   decisions{coordinator: c},
	}
	for _, secret := range job.Masks(config.Secrets) {
		c.masker.Add(secret)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.settle()
	return c
}

// Serve runs the jobs, at most slots of them at once, and returns when every run has ended.
func (c *Coordinator) Serve(slots int, run func(runner.Lease) result.Job) {
	var running sync.WaitGroup
	defer running.Wait()
	inUse := make(chan struct{}, slots)
	for {
		inUse <- struct{}{}
		next := c.claim()
		if next == nil {
			return
		}
		running.Go(func() {
			next.finish(run(next))
			<-inUse
		})
	}
}

// claim waits for a job, and begins a try of it. It returns nil when no more will come.
func (c *Coordinator) claim() *lease {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.queue) == 0 && c.open > 0 {
		c.changed.Wait()
	}
	if len(c.queue) == 0 {
		return nil
	}
	first := c.queue[0]
	c.queue = c.queue[1:]
	return c.beginTry(first)
}

// Cancel winds every run down. The reason completes "Cancelled ...".
func (c *Coordinator) Cancel(reason string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cancel(reason)
}

// Halt cancels every run, and starts nothing more, not even under always().
func (c *Coordinator) Halt(reason string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.halted = reason
	c.cancelled = c.cancelled || c.open > 0
	for _, queued := range c.jobs {
		if queued.state == inQueue || queued.state == delayed {
			c.stop(queued, reason)
		}
	}
	c.cancel(reason)
}

func (c *Coordinator) cancel(reason string) {
	c.cancelled = c.cancelled || c.open > 0
	for _, planner := range c.config.Planners {
		planner.Cancel("", reason)
	}
	c.settle()
}

// settle applies all that the planners decide. The caller holds the mutex.
func (c *Coordinator) settle() {
	_ = c.driver.Settle() // Its errors are those of storage, and memory has none.
	c.changed.Broadcast()
}

// planners implements drive.Runs. A run's id is its index.
type planners []*plan.Planner

func (p planners) Moving() []drive.Run {
	runs := make([]drive.Run, len(p))
	for i, planner := range p {
		runs[i] = drive.Run{ID: i, Planner: planner}
	}
	return runs
}

func (p planners) Edit(run int) (*plan.Planner, error) { return p[run], nil }

func (p planners) View(run int) (*plan.Planner, error) { return p[run], nil }
