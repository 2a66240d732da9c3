package scheduler

import (
	"baton/internal/base/notify"
	"baton/internal/engine/plan"
	"baton/internal/engine/policy"
	"baton/internal/engine/result"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"context"
	"fmt"

	"golang.org/x/sync/semaphore"
)

// coldPlan ends a change that needs a plan which is not in memory. Reading one can take a second, for which every other
// write would wait. So the plan is read outside any transaction, and the change is then made again.
type coldPlan struct{ runID int64 }

func (c coldPlan) Error() string { return fmt.Sprintf("the plan of run %d is not in memory", c.runID) }

// warmth is what has been read for a change before its transaction.
type warmth struct {
	// plans keeps them from being evicted meanwhile. It has nil for one that could not be read.
	plans map[int64]*livePlan
	reads int
}

// mayRead reports whether a change should make way for a plan to be read. If not, it reads the plan itself.
func (w *warmth) mayRead(runID int64) bool {
	const maxReads = 4
	live, tried := w.plans[runID]
	return w.reads < maxReads && (!tried || live != nil)
}

// warm reads a run's plan into the cache. It leaves a failure to be found within the transaction, where nothing moves.
func (s *Scheduler) warm(ctx context.Context, runID int64, w *warmth) {
	w.reads++
	w.plans[runID] = nil
	continuity := s.db.Continuity()
	_ = s.readInTurn(ctx, s.warming, runID, func(run store.Run) error {
		live := s.plans.plan(runID) // Another change may have read it during the wait.
		if live == nil {
			var err error
			live, err = s.readLive(ctx, s.db, run)
			if err != nil {
				return err
			}
			// Outside a transaction, all that is read is committed. The parts may be newer than the stamp, which does no harm.
			confirm := live.standsFor(run, continuity)
			confirm()
			s.plans.keep(runID, live)
		}
		w.plans[runID] = live
		return nil
	})
}

// readInTurn calls read with a run as it stands. Those whose plans are large take turns, so that their memory does not add up.
func (s *Scheduler) readInTurn(ctx context.Context, turn *semaphore.Weighted, runID int64, read func(store.Run) error) error {
	const largePlan, largeBundle = 4 << 20, 512 << 10
	run, err := store.RunByID(ctx, s.db, runID)
	if err != nil {
		return err
	}
	bundleSize, err := store.BundleSize(ctx, s.db, runID)
	if err != nil {
		return fmt.Errorf("measure the workflow of run %d: %w", runID, err)
	}
	isWhole := run.Plan.Version == 0
	if isWhole || run.Plan.Size > largePlan || bundleSize > largeBundle {
		if err := turn.Acquire(ctx, 1); err != nil {
			return err
		}
		defer turn.Release(1)
	}
	return notify.Contain(func() error { return read(run) })
}

// planOf returns the plan of a run that has not ended, and that the change has not edited.
func (c *change) planOf(run store.Run) (*livePlan, error) {
	live := c.s.plans.plan(run.ID)
	if live == nil {
		live = c.warmth.plans[run.ID]
	}
	continuity := c.s.db.Continuity()

	switch {
	case live != nil && live.stamp.Revision == run.Plan.Revision:
		c.s.plans.keep(run.ID, live)
		return live, nil
	case live != nil && live.precedes(run, continuity): // Another server has changed the run.
		since := live.stamp.Version
		live.standsFor(store.Run{}, continuity) // If it is only half updated, it is of no further use.
		if err := live.planner.Update(store.PlanParts(c.ctx, c.tx, run.ID, since)); err != nil {
			return nil, err
		}
	case c.warmth.mayRead(run.ID):
		c.s.plans.forget(run.ID)
		return nil, coldPlan{run.ID}
	default:
		var err error
		live, err = c.s.readLive(c.ctx, c.tx, run)
		if err != nil {
			return nil, err
		}
	}
	c.tx.Afterwards(live.standsFor(run, continuity))
	c.s.plans.keep(run.ID, live)
	return live, nil
}

// storePlan stores what has changed in a run's plan. The caller stores the row.
func (c *change) storePlan(row *store.Run, live *livePlan) error {
	if row.Plan.Version == 0 {
		head := store.Plan{BundleDigest: live.bundle.digest, Policy: live.policyText, State: live.planner.Head()}
		store.ReplacePlan(c.tx, row.ID, head)
	}
	row.Plan.Version++
	row.Plan.Size = live.planner.Size()
	return live.planner.Changes(func(part plan.Part) { store.SavePlanPart(c.tx, row.ID, row.Plan.Version, part) })
}

// readLive reads all that is needed to go on with a run.
func (s *Scheduler) readLive(ctx context.Context, q database.Querier, run store.Run) (*livePlan, error) {
	stored, err := store.PlanOf(ctx, q, run.ID)
	if err != nil {
		return nil, err
	}
	rules, err := policy.Parse(policy.File, stored.Policy)
	if err != nil {
		return nil, err
	}
	planner, itsBundle, err := s.restore(ctx, q, run.ID, stored)
	if err != nil {
		return nil, err
	}
	if !stored.State.IsHead() {
		if err := repeatSuccesses(ctx, q, run, planner); err != nil {
			return nil, fmt.Errorf("repeat the successes of its jobs: %w", err)
		}
	}
	return &livePlan{planner: planner, bundle: itsBundle, policyText: stored.Policy, policy: rules}, nil
}

// restore returns the planner of a stored plan.
func (s *Scheduler) restore(
	ctx context.Context, q database.Querier, runID int64, stored store.Plan,
) (*plan.Planner, *bundle, error) {
	itsBundle, err := s.readBundle(ctx, q, stored.BundleDigest)
	if err != nil {
		return nil, nil, err
	}
	var planner *plan.Planner
	if stored.State.IsHead() {
		planner, err = plan.Restore(itsBundle.workflow, stored.State, store.PlanParts(ctx, q, runID, 0))
	} else {
		planner, err = plan.Resume(itsBundle.workflow, stored.State)
	}
	return planner, itsBundle, err
}

// repeatSuccesses gives the planner of a whole plan the successes that led to no other decision.
// The releases that stored plans whole did not store them for those.
func repeatSuccesses(ctx context.Context, q database.Querier, run store.Run, planner *plan.Planner) error {
	passed, err := run.PassedJobs(ctx, q)
	if err != nil {
		return err
	}
	behind := false
	for _, job := range passed {
		if planner.Place(job.Leg).Leg.Status == plan.Completed {
			continue
		}
		leases, err := job.Leases(ctx, q)
		if err != nil {
			return err
		}
		planner.Finish(job.Leg, result.Job{Conclusion: result.Success, Outputs: leases[len(leases)-1].Result.Outputs})
		behind = true
	}
	if behind {
		planner.Advance() // Its decisions were applied at the time.
	}
	return nil
}

func (s *Scheduler) readBundle(ctx context.Context, q database.Querier, digest string) (*bundle, error) {
	if cached := s.plans.bundle(digest); cached != nil {
		return cached, nil
	}
	text, err := store.BundleByDigest(ctx, q, digest)
	if err != nil {
		return nil, err
	}
	parsed, err := text.Load()
	if err != nil {
		return nil, err
	}
	return s.plans.share(newBundle(digest, text, parsed)), nil
}

// keepBundle stores the workflow of a definition.
func (c *change) keepBundle(definition Definition) (*bundle, error) {
	digest, err := store.KeepBundle(c.tx, definition.Bundle)
	if err != nil {
		return nil, err
	}
	return c.s.plans.share(newBundle(digest, definition.Bundle, definition.Workflow)), nil
}

// ReadPlan returns a planner of a run, for showing. Where it differs from the run's jobs, they are newer.
// A run that is going on, and whose plan turns out to be unreadable, is failed.
func (s *Scheduler) ReadPlan(ctx context.Context, runID int64) (*plan.Planner, error) {
	planner, err := s.readPlan(ctx, runID)
	if err != nil && ctx.Err() == nil && !database.IsOutage(err) {
		if err := s.change(ctx, func(c *change) error { return c.reread(runID) }); err != nil {
			return nil, err
		}
	}
	return planner, err
}

// reread has a change read a run's plan anew, if the run is going on.
func (c *change) reread(runID int64) error {
	row, err := store.RunByID(c.ctx, c.tx, runID)
	if err != nil || row.Status == store.Completed {
		return err
	}
	return c.about(runID, func() error {
		_, err := c.s.readLive(c.ctx, c.tx, row)
		return err
	})
}

// readPlan returns a planner of a run that no change uses.
func (s *Scheduler) readPlan(ctx context.Context, runID int64) (*plan.Planner, error) {
	var planner *plan.Planner
	err := s.readInTurn(ctx, s.showing, runID, func(store.Run) error {
		stored, err := store.PlanOf(ctx, s.db, runID)
		if err != nil {
			return err
		}
		planner, _, err = s.restore(ctx, s.db, runID, stored)
		return err
	})
	return planner, err
}
