package store

import (
	"baton/internal/storage/database"
	"context"
	"fmt"
	"time"
)

// AwaitsApproval reports whether someone should look at a fork's code.
func (r Run) AwaitsApproval() bool { return r.Unapproved && r.Status != Completed }

// UnapprovedOfCommit returns the ids of the runs that wait for approval of the same commit and ref as this one.
func (r Run) UnapprovedOfCommit(ctx context.Context, q database.Querier) ([]int64, error) {
	return database.Column[int64](ctx, q, `
		SELECT id FROM runs
		WHERE commit_id = $1 AND repository_id = $2 AND ref = $3 AND unapproved AND status = 'waiting' ORDER BY id`,
		r.HeadSHA(), r.RepositoryID, r.Ref)
}

// ApproverOfCommit returns who has approved another run of the same commit and ref, or "".
func (r Run) ApproverOfCommit(ctx context.Context, q database.Querier) (string, error) {
	return database.Value[string](ctx, q,
		`SELECT approved_by FROM runs WHERE commit_id = $1 AND repository_id = $2 AND ref = $3 AND approved_by <> '' LIMIT 1`,
		r.HeadSHA(), r.RepositoryID, r.Ref)
}

// UnapprovedOfPull returns the ids of a pull request's runs that wait for approval.
func UnapprovedOfPull(ctx context.Context, q database.Querier, repositoryID int64, pull int) ([]int64, error) {
	return database.Column[int64](ctx, q,
		`SELECT id FROM runs WHERE status = 'waiting' AND unapproved AND repository_id = $1 AND ref LIKE $2`,
		repositoryID, fmt.Sprintf("refs/pull/%d/%%", pull))
}

// UnapprovedSince returns the ids of the runs that have waited for approval since before a moment.
func UnapprovedSince(ctx context.Context, q database.Querier, moment time.Time) ([]int64, error) {
	return database.Column[int64](ctx, q,
		`SELECT id FROM runs WHERE status = 'waiting' AND updated_at < $1 AND unapproved`, database.At(moment))
}
