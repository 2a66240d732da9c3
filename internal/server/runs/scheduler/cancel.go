package scheduler

import (
	"baton/internal/base/usererr"
	"baton/internal/server/runs/store"
	"cmp"
	"context"
)

// Cancel winds a run down. With force nothing more runs, not even under always() or as a post step.
func (s *Scheduler) Cancel(ctx context.Context, runID int64, actor string, force bool) error {
	return s.change(ctx, func(c *change) error {
		row, err := store.RunByID(ctx, c.tx, runID)
		if err != nil {
			return err
		}
		if row.Status == store.Completed {
			return usererr.Conflict.Errorf("run %d has ended", runID)
		}
		r, err := c.edit(runID)
		if err != nil {
			return err
		}

		reason := "by " + actor
		r.row.CancelledBy = cmp.Or(r.row.CancelledBy, actor)
		r.planner.Cancel("", reason)
		r.replanned = true
		if force {
			return c.halt(r, reason)
		}
		return nil
	})
}

// halt stops every job of a run at once, whatever its `if` says.
func (c *change) halt(r *editedRun, reason string) error {
	r.row.Halted = true
	jobs, err := r.row.OpenJobs(c.ctx, c.tx)
	if err != nil {
		return err
	}
	for _, job := range jobs {
		if err := c.stop(r, &job, reason); err != nil {
			return err
		}
	}
	return nil
}
