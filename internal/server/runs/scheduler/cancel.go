package scheduler

import (
	"baton/internal/base/usererr"
	"baton/internal/server/runs/store"
	"cmp"
	"context"
)

// Cancel winds a run down. With force nothing more runs, not even under always() or as a post step.
// A run whose plan cannot be read ends at once.
func (s *Scheduler) Cancel(ctx context.Context, runID int64, actor string, force bool) error {
	wasOpen := false
	return s.change(ctx, func(c *change) error {
		row, err := store.RunByID(ctx, c.tx, runID)
		switch {
		case err != nil:
			return err
		case row.Status == store.Completed && wasOpen: // The first go at this change had it set aside.
			return nil
		case row.WasSetAside(): // That may have happened when the same client looked the run up.
			return nil
		case row.Status == store.Completed:
			return usererr.Conflict.Errorf("run %d has ended", runID)
		}
		wasOpen = true
		c.cancelling = map[int64]string{runID: actor}
		return c.about(runID, func() error { return c.cancel(runID, actor, force) })
	})
}

func (c *change) cancel(runID int64, actor string, force bool) error {
	r, err := c.edit(runID)
	if err != nil {
		return err
	}
	reason := "by " + actor
	r.row.CancelledBy = cmp.Or(r.row.CancelledBy, actor)
	r.live.planner.Cancel("", reason)
	if force {
		return c.halt(r, reason)
	}
	return nil
}

// halt stops every job of a run at once, whatever its `if` says. If there are many, the run is left behind with the rest.
func (c *change) halt(r *editedRun, reason string) error {
	r.row.Halted = true
	jobs, err := r.row.JobsToHalt(c.ctx, c.tx, c.s.decisionsAtOnce)
	if err != nil {
		return err
	}
	r.halting = len(jobs) == c.s.decisionsAtOnce
	for _, job := range jobs {
		if err := c.stop(r, &job, reason); err != nil {
			return err
		}
	}
	return nil
}
