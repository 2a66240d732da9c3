package scheduler

import (
	"baton/internal/base/usererr"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

// Approve lets a fork's run go ahead, with the others that wait on the same commit. A later push needs its own approval.
func (s *Scheduler) Approve(ctx context.Context, runID int64, actor string) error {
	return s.change(ctx, func(c *change) error {
		row, err := store.RunByID(ctx, c.tx, runID)
		if err != nil || !row.AwaitsApproval() {
			return cmp.Or(err, usererr.Conflict.Errorf("run %d does not wait for approval", runID))
		}
		ids, err := database.Column[int64](ctx, c.tx, `SELECT id FROM runs WHERE commit_id = $1 AND repository_id = $2 AND ref = $3 AND unapproved AND status = 'waiting' ORDER BY id`,
			row.HeadSHA(), row.RepositoryID, row.Ref)
		for _, id := range ids {
			r, err := c.edit(id)
			if err != nil {
				return err
			}
			r.Started = c.now
			c.approve(&r.Run, actor)
			c.announce(r.Run, "requested")
		}
		return err
	})
}

func (c *change) approve(r *store.Run, actor string) {
	if r.Unapproved {
		r.Unapproved = false
		r.ApprovedBy = actor
		c.markCheck(*r, 0)
	}
}

// inheritApproval spares a maintainer a second look at one commit, as when a label is added.
func (c *change) inheritApproval(r *store.Run) (err error) {
	if r.Unapproved {
		r.ApprovedBy, err = database.Value[string](c.ctx, c.tx, `SELECT approved_by FROM runs WHERE commit_id = $1 AND repository_id = $2 AND ref = $3 AND approved_by <> '' LIMIT 1`,
			r.HeadSHA(), r.RepositoryID, r.Ref)
		r.Unapproved = r.ApprovedBy == ""
	}
	return err
}

// Withdraw cancels the runs of a closed pull request that wait for approval.
func (s *Scheduler) Withdraw(ctx context.Context, repositoryID int64, pull int, actor string) error {
	ids, err := database.Column[int64](ctx, s.DB, `SELECT id FROM runs WHERE status = 'waiting' AND unapproved AND repository_id = $1 AND ref LIKE $2`, repositoryID, fmt.Sprintf("refs/pull/%d/%%", pull))
	for _, id := range ids {
		err = cmp.Or(err, s.Cancel(ctx, id, actor+", who closed the pull request", true))
	}
	return err
}

// ExpireUnapproved cancels the runs that have waited for as long as GitHub lets them.
func (s *Scheduler) ExpireUnapproved(ctx context.Context, now time.Time) error {
	ids, err := database.Column[int64](ctx, s.DB, `SELECT id FROM runs WHERE status = 'waiting' AND updated_at < $1 AND unapproved`, database.At(now.Add(-reviewTimeout)))
	for _, id := range ids {
		err = cmp.Or(err, s.Cancel(ctx, id, "the limit of 30 days on an approval", true))
	}
	return err
}

// markCheck tells the outbox that the forge is behind on a job or, with 0, on the run's approval.
// Only the runs that are about a commit have checks; a nightly one would pile them on the default branch.
func (c *change) markCheck(r store.Run, job int64) {
	if r.ForgeID == 0 || r.Pull == nil && !slices.Contains([]string{"push", "merge_group", "workflow_dispatch"}, r.Event) {
		return
	}
	if r.Attempt > 1 { // an earlier attempt's must not arrive after this one
		c.tx.Exec(`UPDATE checks SET due_at = NULL WHERE run_id = $1 AND job_id IN (SELECT id FROM jobs WHERE run_id = $1 AND id < $2 AND leg = (SELECT leg FROM jobs WHERE id = $2))`, r.ID, job)
	}
	c.tx.Exec(`
		INSERT INTO checks (run_id, job_id, forge_id, due_at) VALUES ($1, $2, $3, $4)
		ON CONFLICT (run_id, job_id) DO UPDATE SET version = checks.version + 1, due_at = COALESCE(checks.due_at, $4)`, r.ID, job, r.ForgeID, c.now)
	c.tx.Afterwards(c.Checks.Raise)
}

// retireChecks marks those of earlier attempts that no job of this one has replaced, and that would stay red.
func (c *change) retireChecks(r store.Run) {
	if r.ForgeID != 0 && r.Attempt > 1 && c.tx.Change(`
		UPDATE checks SET version = version + 1, due_at = $3 WHERE run_id = $1 AND job_id IN (
			SELECT MAX(id) FROM jobs WHERE run_id = $1 AND id IN (SELECT job_id FROM checks WHERE run_id = $1)
			AND leg NOT IN (SELECT leg FROM jobs WHERE run_id = $1 AND run_attempt = $2) GROUP BY leg)`, r.ID, r.Attempt, c.now) {
		c.tx.Afterwards(c.Checks.Raise)
	}
}

// saveJob stores a job of a run that this change edits. Until that is approved, its one check is the approval's.
func (c *change) saveJob(job *store.Job) {
	job.Save(c.tx)
	if r := c.byID[job.RunID].Run; !r.Unapproved {
		c.markCheck(r, job.ID)
	}
}
