// Package coordinator carries out the planner's decisions for the runs of one
// repository: it queues jobs for runners, keeps their logs, and owns the concurrency groups.
package coordinator

import (
	"baton/internal/base/mask"
	"baton/internal/engine/plan"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"baton/internal/job"
	"baton/internal/runner"
	"baton/internal/workflow"
	"baton/internal/workflow/expr"
	"context"
	"fmt"
	"slices"
	"sync"
)

// Observer is told that there is something new to read. It must not block, or call back.
type Observer interface {
	// LogGrew follows a write to a job's log file.
	LogGrew(name, path string)
	// JobEnded follows the last LogGrew of a job.
	JobEnded(name string, job report.Job)
}

// Run is a workflow with its planner.
type Run struct {
	Workflow *workflow.Workflow
	Planner  *plan.Planner
}

// Config is what a coordinator works with.
type Config struct {
	Runs     []Run
	Secrets  *expr.Object
	LogDir   string
	Observer Observer
}

// Coordinator is safe for concurrent use.
type Coordinator struct {
	Config
	masker mask.Masker

	mu sync.Mutex
	// changed signals that the queue has grown or the runs have ended.
	changed sync.Cond
	groups  plan.Groups
	queue   []*lease
	leases  map[plan.Member]*lease
	// open counts the leases that are queued or running.
	open int
	// halted is why nothing more may start.
	halted string
	// cancelled records a Cancel that came in time to matter.
	cancelled bool
}

// New starts the runs.
func New(config Config) *Coordinator {
	c := &Coordinator{Config: config, groups: plan.Groups{}, leases: map[plan.Member]*lease{}}
	c.changed.L = &c.mu
	for _, secret := range job.Masks(c.Secrets) {
		c.masker.Add(secret)
	}
	c.advance()
	return c
}

// Claim implements runner.Coordinator.
func (c *Coordinator) Claim() (runner.Lease, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.queue) == 0 && c.open > 0 {
		c.changed.Wait()
	}
	if len(c.queue) == 0 {
		return nil, false
	}
	l := c.queue[0]
	c.queue = c.queue[1:]
	l.claim()
	return l, true
}

// Cancel winds every run down. The reason completes "Cancelled ...".
func (c *Coordinator) Cancel(reason string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cancelled = c.cancelled || c.open > 0
	for _, run := range c.Runs {
		run.Planner.Cancel("", reason)
	}
	c.advance()
}

// Halt cancels every run, and starts nothing more, not even under always().
func (c *Coordinator) Halt(reason string) {
	c.mu.Lock()
	c.halted = reason
	for _, l := range slices.Clone(c.queue) {
		c.stop(l, reason)
	}
	c.mu.Unlock()
	c.Cancel(reason)
}

// advance applies decisions until there are none, since one run's can unblock another.
func (c *Coordinator) advance() {
	for moved := true; moved; {
		moved = false
		for i, run := range c.Runs {
			for _, decision := range run.Planner.Advance() {
				c.apply(plan.Member{Run: i, Key: decision.Leg.Key}, decision)
				moved = true
			}
		}
		moved = moved || c.open == 0 && c.breakDeadlock()
	}
	c.changed.Broadcast()
}

func (c *Coordinator) apply(member plan.Member, decision plan.Decision) {
	planner := c.Runs[member.Run].Planner
	switch decision.Action {
	case plan.Start:
		c.enqueue(member, decision.Place)
	case plan.Stop:
		c.stop(c.leases[member], decision.Leg.Cancellation)
	case plan.Acquire:
		held, displaced := c.groups.Acquire(member, decision.Concurrency)
		if held {
			planner.Admit(member.Key)
		}
		for _, other := range displaced {
			c.Runs[other.Run].Planner.Cancel(other.Key, plan.Displacement(decision.Concurrency.Group, other == member))
		}
	case plan.Ended:
		for _, group := range decision.Leg.Groups {
			if next, promoted := c.groups.Release(member, group.Group); promoted {
				c.Runs[next.Run].Planner.Admit(next.Key)
			}
		}
		if decision.IsJob() {
			c.Observer.JobEnded(c.label(member.Run, decision.Place), c.describe(member.Run, decision.Place))
		}
	}
}

func (c *Coordinator) enqueue(member plan.Member, place *plan.Place) {
	l := &lease{coordinator: c, member: member}
	l.cancelled, l.cancel = context.WithCancelCause(context.Background())
	c.leases[member] = l
	c.queue = append(c.queue, l)
	c.open++
	if err := l.specify(place); err != nil {
		c.withdraw(l, result.Job{Conclusion: result.Failure, Fault: plan.ConfigFault(err)})
	} else if c.halted != "" {
		c.stop(l, c.halted)
	}
}

func (c *Coordinator) stop(l *lease, reason string) {
	if fault := plan.CancelFault(reason); l.claimed {
		l.cancel(fault)
	} else if slices.Contains(c.queue, l) {
		c.withdraw(l, result.Job{Conclusion: result.Cancelled, Fault: fault})
	}
}

// withdraw ends a job that no runner has claimed.
func (c *Coordinator) withdraw(l *lease, outcome result.Job) {
	c.queue = slices.DeleteFunc(c.queue, func(other *lease) bool { return other == l })
	c.complete(l, outcome)
}

func (c *Coordinator) complete(l *lease, outcome result.Job) {
	l.cancel(nil)
	l.outcome = outcome
	l.spec = nil
	c.open--
	c.Runs[l.member.Run].Planner.Finish(l.member.Key, outcome)
}

// breakDeadlock fails one of those that wait for a group when nothing runs, and so nothing can free it.
func (c *Coordinator) breakDeadlock() bool {
	for _, run := range c.Runs {
		for place := range run.Planner.Legs() {
			if leg := place.Leg; leg.Status == plan.Blocked && place.Caller != nil {
				run.Planner.Refuse(leg.Key, result.CauseConfig, fmt.Sprintf("Deadlock: concurrency group '%s' is held by a run that waits for this one", leg.Awaited()))
				return true
			}
		}
	}
	return false
}
