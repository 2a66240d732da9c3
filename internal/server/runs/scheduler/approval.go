package scheduler

import (
	"baton/internal/base/usererr"
	"baton/internal/server/runs/store"
	"context"
	"errors"
	"fmt"
	"time"
)

// Approve lets a fork's run go ahead, with the others that wait on the same commit. A later push needs its own approval.
func (s *Scheduler) Approve(ctx context.Context, runID int64, actor string) error {
	return s.change(ctx, func(c *change) error {
		row, err := store.RunByID(ctx, c.tx, runID)
		if err != nil {
			return err
		}
		if !row.AwaitsApproval() {
			return usererr.Conflict.Errorf("run %d does not wait for approval", runID)
		}
		ids, err := row.UnapprovedOfCommit(ctx, c.tx)
		if err != nil {
			return fmt.Errorf("find the runs that wait with run %d: %w", runID, err)
		}

		for _, id := range ids {
			r, err := c.edit(id)
			if err != nil {
				return err
			}
			r.row.Started = c.now
			c.approve(&r.row, actor)
			c.announce(r.row, "requested")
		}
		return nil
	})
}

func (c *change) approve(row *store.Run, actor string) {
	if !row.Unapproved {
		return
	}
	row.Unapproved = false
	row.ApprovedBy = actor
	c.s.checks.MarkApproval(c.tx, *row)
}

// inheritApproval spares a maintainer a second look at one commit, as when a label is added to its pull request.
func (c *change) inheritApproval(row *store.Run) error {
	if !row.Unapproved {
		return nil
	}
	approver, err := row.ApproverOfCommit(c.ctx, c.tx)
	if err != nil {
		return fmt.Errorf("look for an approval of the commit: %w", err)
	}
	row.ApprovedBy = approver
	row.Unapproved = approver == ""
	return nil
}

// Withdraw cancels the runs of a closed pull request that wait for approval.
func (s *Scheduler) Withdraw(ctx context.Context, repositoryID int64, pull int, actor string) error {
	ids, err := store.UnapprovedOfPull(ctx, s.db, repositoryID, pull)
	if err != nil {
		return fmt.Errorf("find the unapproved runs of pull request %d: %w", pull, err)
	}
	return s.cancelAll(ctx, ids, actor+", who closed the pull request")
}

// ExpireUnapproved cancels the runs that have waited for approval for as long as GitHub lets them.
func (s *Scheduler) ExpireUnapproved(ctx context.Context, now time.Time) error {
	ids, err := store.UnapprovedSince(ctx, s.db, now.Add(-reviewTimeout))
	if err != nil {
		return fmt.Errorf("find the runs whose approval is overdue: %w", err)
	}
	return s.cancelAll(ctx, ids, "the limit of 30 days on an approval")
}

// cancelAll cancels runs by force, and goes on after a failure.
func (s *Scheduler) cancelAll(ctx context.Context, ids []int64, actor string) error {
	var failures []error
	for _, id := range ids {
		failures = append(failures, s.Cancel(ctx, id, actor, true))
	}
	return errors.Join(failures...)
}
