package scheduler

import (
	"baton/internal/base/notify"
	"baton/internal/engine/plan"
	"baton/internal/engine/result"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// trouble is an error that one run causes, and would cause again: its plan cannot be read, the database refuses one of
// its values, or it sets off a bug. Left alone, it would fail every transaction that touches the run. So the run is failed.
type trouble struct {
	runID int64
	err   error
	// cancelledBy is set if it came up while someone was cancelling the run.
	cancelledBy string
}

func (t *trouble) Error() string { return fmt.Sprintf("run %d: %v", t.runID, t.err) }

// fault says what went wrong, for users. The stack of a panic is only for the server's log.
func (t *trouble) fault() *result.Fault {
	fault := *plan.ConfigFault(t.err)
	reason, _, _ := strings.Cut(fault.Message, "\n")
	fault.Message = "Baton cannot go on with this run: " + reason
	fault.Advice = "re-run all of its jobs, or start a new run; the server's log has the details"
	return &fault
}

// about does some work for one run, and holds that run to blame for any failure but an outage.
// Within the work, another run may be blamed first.
func (c *change) about(runID int64, work func() error) error {
	if err := c.tx.Err(); err != nil {
		return err
	}
	err := notify.Contain(work)
	if stuck := c.tx.Err(); stuck != nil {
		err = stuck
	}
	_, isCold := errors.AsType[coldPlan](err)
	if err != nil && c.trouble == nil && !isCold && !database.IsOutage(err) {
		c.trouble = &trouble{runID: runID, err: err, cancelledBy: c.cancelling[runID]}
	}
	return err
}

// setAside fails a run without its plan. Another run that was waiting for it may turn out to be trouble too, and goes with it.
func (s *Scheduler) setAside(ctx context.Context, first *trouble) error {
	troubles := []*trouble{first}
	for {
		c, err := s.transact(ctx, func(c *change) error { return c.setAside(troubles) })
		if c.trouble == nil || slices.ContainsFunc(troubles, func(t *trouble) bool { return t.runID == c.trouble.runID }) {
			return err
		}
		troubles = append(troubles, c.trouble)
	}
}

func (c *change) setAside(troubles []*trouble) error {
	type group struct {
		repositoryID int64
		name         string
	}
	var vacated []group
	for _, t := range troubles {
		row, err := store.RunByID(c.ctx, c.tx, t.runID)
		if err != nil {
			return err
		}
		held, err := row.LeaveGroups(c.ctx, c.tx)
		if err != nil {
			return err
		}
		for _, name := range held {
			vacated = append(vacated, group{repositoryID: row.RepositoryID, name: name})
		}
		if err := c.abandon(row, t); err != nil {
			return err
		}
	}

	for _, g := range vacated {
		if err := c.admitNext(g.repositoryID, g.name); err != nil {
			return err
		}
	}
	return nil
}

// admitNext gives a group that has lost its holder to the first that waits for it.
func (c *change) admitNext(repositoryID int64, group string) error {
	line, err := store.GroupMembers(c.ctx, c.tx, repositoryID, group)
	if err != nil || len(line) == 0 {
		return err
	}
	next := line[0]
	store.HoldGroup(c.tx, group, next)
	return c.about(int64(next.Run), func() error {
		r, err := c.edit(int64(next.Run))
		if err != nil {
			return err
		}
		r.live.planner.Admit(next.Key)
		return nil
	})
}

// abandon ends a run with all that is left of it. Its runners learn at their next poll that their leases are over.
func (c *change) abandon(row store.Run, t *trouble) error {
	cancelled := plan.CancelFault("because Baton cannot go on with the run")
	tries, err := row.LiveTries(c.ctx, c.tx)
	if err != nil {
		return err
	}
	for _, try := range tries {
		soFar, err := try.Lease.ResultSoFar(c.ctx, c.tx)
		if err != nil {
			return err
		}
		try.Lease.Result = soFar
		outcome := c.cutOff(&try.Lease, result.Cancelled, new(*cancelled))
		try.Lease.End(c.tx, c.now, outcome)
		c.wake(wakeRunner, try.Lease.RunnerID)
		c.releaseRunner(try.Lease, store.Job{Leg: try.Leg})
	}

	jobIDs, err := row.CancelOpenJobs(c.ctx, c.tx, cancelled)
	if err != nil {
		return err
	}
	for _, id := range jobIDs {
		c.s.checks.MarkJob(c.tx, row, id)
	}
	if row.Status == store.Completed { // Another change has set it aside meanwhile.
		return nil
	}

	c.s.plans.forget(row.ID)
	if row.Unapproved {
		c.s.checks.MarkApproval(c.tx, row)
	}
	c.wake(wakeViewers, row.ID)
	c.tx.Afterwards(func() {
		c.s.metrics.SetAside()
		c.s.log.Error("run set aside", "run", row.ID, "repository", row.Repository, "error", t.err)
	})
	row.Halted = true
	if row.CancelledBy == "" {
		row.CancelledBy = t.cancelledBy
	}
	return c.refuse(row, t.fault())
}
