package scheduler

import (
	"baton/internal/engine/plan"
	"baton/internal/server/runs/store"
	"context"
	"fmt"
)

// decisionsAtOnce is about how many decisions one transaction carries out, so that other writers get their turn.
// A run that has more, as one with thousands of jobs does when it starts or is cancelled, is marked as behind.
// So is one with a job that takes long to decide. Then only one such job is ever decided at a time.
const decisionsAtOnce = 500

// continueRuns gives one more transaction to each run that is behind. One that is still behind raises the next round.
func (s *Scheduler) continueRuns(ctx context.Context) error {
	ids, err := store.RunsBehind(ctx, s.db)
	if err != nil {
		return fmt.Errorf("find the runs that are behind: %w", err)
	}
	for _, id := range ids {
		if err := s.change(ctx, func(c *change) error { return c.continueRun(id) }); err != nil {
			return fmt.Errorf("go on with run %d: %w", id, err)
		}
	}
	return nil
}

func (c *change) continueRun(id int64) error {
	behind, err := store.IsBehind(c.ctx, c.tx, id)
	if err != nil || !behind {
		return err
	}
	return c.about(id, func() error {
		r, err := c.edit(id)
		if err != nil {
			return err
		}
		r.live.planner.Limit(plan.NewRation(c.s.decisionsAtOnce))
		if !r.row.Halted {
			return nil
		}
		return c.halt(r, r.live.planner.State().Root.Cancellation)
	})
}
