package scheduler

import (
	"baton/internal/base/usererr"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"context"
)

// Drain lets a runner finish its jobs, and gives it no more until Resume.
func (s *Scheduler) Drain(ctx context.Context, name, actor string) error {
	return s.editRunner(ctx, name, func(c *change, runner *store.Runner) error {
		runner.DrainedBy = actor
		runner.Save(c.tx)
		return nil
	})
}

// Resume ends a drain, and a quarantine for repeated failures.
func (s *Scheduler) Resume(ctx context.Context, name string) error {
	return s.editRunner(ctx, name, func(c *change, runner *store.Runner) error {
		runner.DrainedBy = ""
		runner.Strikes = nil
		runner.QuarantinedUntil = database.Time{}
		runner.Save(c.tx)
		return nil
	})
}

// Forget removes a runner that is offline.
func (s *Scheduler) Forget(ctx context.Context, name string) error {
	return s.editRunner(ctx, name, func(c *change, runner *store.Runner) error {
		if runner.OnlineUntil.After(c.now.Time) {
			return usererr.Conflict.Errorf("the runner '%s' is online; stop it first, or drain it", runner.Name)
		}
		runner.Delete(c.tx)
		return nil
	})
}

// editRunner changes the runner that has a name or an id, and has it poll again.
func (s *Scheduler) editRunner(ctx context.Context, name string, edit func(*change, *store.Runner) error) error {
	return s.change(ctx, func(c *change) error {
		runner, err := store.RunnerCalled(ctx, c.tx, name)
		if err != nil {
			return err
		}
		c.wake(wakeRunner, runner.ID)
		return edit(c, &runner)
	})
}
