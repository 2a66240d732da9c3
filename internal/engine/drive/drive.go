// Package drive carries out what the planners of some runs decide, and describes how those runs stand.
//
// It is the one orchestration of `baton run` and of a server. It holds no state and does no I/O of its own:
// `baton run` gives it runs and a queue in memory, and a server gives it those of one transaction.
package drive

import (
	"baton/internal/engine/plan"
	"fmt"
)

// Run is a run's planner with the number by which concurrency groups know the run. An older run has a lower ID.
type Run struct {
	ID      int
	Planner *plan.Planner
}

// Runs gives a Driver the planners.
type Runs interface {
	// Moving returns the runs whose planners may have something to decide.
	Moving() []Run
	// Edit returns a run's planner in order to change it. From then on, the run is among the moving ones.
	Edit(run int) (*plan.Planner, error)
	// View returns a run's planner in order to read it.
	View(run int) (*plan.Planner, error)
}

// Jobs is the queue in which a Driver has jobs run.
type Jobs interface {
	// Start has a leg run. Sooner or later, its result must be given to its planner's Finish.
	Start(run int, place *plan.Place) error
	// Stop winds down a leg that was started. The reason completes "Cancelled ...".
	Stop(run int, place *plan.Place, reason string) error
	// Ended is told once of every leg, when the planner has its conclusion. That includes calls, and legs that never started.
	Ended(run int, place *plan.Place) error
}

// Driver connects planners with concurrency groups and a queue.
type Driver struct {
	Runs   Runs
	Groups Groups
	Jobs   Jobs
	// Around, if set, is called around all that is done for one run in one round. So its owner can tell whose an error is.
	Around func(run int, work func() error) error
}

// Settle applies decisions until no run has any more. Call it after anything that has changed a planner.
func (d Driver) Settle() error {
	var waits []wait
	for {
		moved, newWaits, err := d.advance()
		if err != nil {
			return err
		}
		waits = append(waits, newWaits...)
		if moved {
			continue // One run's decision can unblock another run.
		}

		// Only now is it known which of the new waits will last.
		broken, err := d.breakDeadlock(waits)
		if err != nil {
			return fmt.Errorf("look for a deadlock: %w", err)
		}
		if !broken {
			return nil
		}
	}
}

// advance applies one round of decisions. It reports whether there were any, and which legs have begun to wait for a group.
func (d Driver) advance() (moved bool, waits []wait, err error) {
	for _, run := range d.Runs.Moving() {
		err := d.around(run.ID, func() error {
			for _, decision := range run.Planner.Advance() {
				if err := d.apply(run, decision); err != nil {
					return fmt.Errorf("move '%s' of run %d on: %w", decision.Leg.Name, run.ID, err)
				}
				moved = true
				if decision.Action == plan.Acquire && decision.Leg.Status == plan.Blocked {
					waits = append(waits, wait{run: run.ID, place: decision.Place})
				}
			}
			return nil
		})
		if err != nil {
			return false, nil, err
		}
	}
	return moved, waits, nil
}

func (d Driver) around(run int, work func() error) error {
	if d.Around == nil {
		return work()
	}
	return d.Around(run, work)
}

func (d Driver) apply(run Run, decision plan.Decision) error {
	switch decision.Action {
	case plan.Start:
		return d.Jobs.Start(run.ID, decision.Place)
	case plan.Stop:
		return d.Jobs.Stop(run.ID, decision.Place, decision.Leg.Cancellation)
	case plan.Acquire:
		return d.acquire(run, decision.Place, decision.Concurrency)
	case plan.Ended:
		if err := d.release(run.ID, decision.Leg); err != nil {
			return err
		}
		return d.Jobs.Ended(run.ID, decision.Place)
	default:
		return fmt.Errorf("the planner decided on the unknown action %d", decision.Action)
	}
}
