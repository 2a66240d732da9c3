package store

import (
	"baton/internal/engine/plan"
	"baton/internal/storage/database"
	"context"
)

// Things that are due are found in two steps. A query outside any transaction returns all of their ids. A transaction
// then reads each row again, and gets nil if it is no longer due.

// Due is a job, a lease or a member of a concurrency group whose deadline has passed.
type Due struct{ ID, RunID int64 }

func (d *Due) fields() []any { return []any{&d.ID, &d.RunID} }

// DueRetries returns the delayed jobs whose pause is over.
func DueRetries(ctx context.Context, q database.Querier, now database.Time) ([]Due, error) {
	return database.Rows(ctx, q, (*Due).fields, `SELECT id, run_id FROM jobs WHERE deadline <= $1 AND status = 'delayed'`, now)
}

// DueJobs returns the jobs whose deadline has passed, whatever they wait for.
func DueJobs(ctx context.Context, q database.Querier, now database.Time) ([]Due, error) {
	return database.Rows(ctx, q, (*Due).fields, `SELECT id, run_id FROM jobs WHERE deadline <= $1`, now)
}

// JobIfDue returns a job if its deadline has passed.
func JobIfDue(ctx context.Context, q database.Querier, id int64, now database.Time) (*Job, error) {
	return only(selectJobs(ctx, q, `id = $1 AND deadline <= $2`, id, now))
}

// DueLeases returns the live leases that have not been renewed in time.
func DueLeases(ctx context.Context, q database.Querier, now database.Time) ([]Due, error) {
	return database.Rows(ctx, q, (*Due).fields, `SELECT id, run_id FROM leases WHERE expires_at <= $1 AND ended_at IS NULL`, now)
}

// LeaseIfDue returns a lease, with its result so far, if it is live and has expired.
func LeaseIfDue(ctx context.Context, q database.Querier, id int64, now database.Time) (*Lease, error) {
	return only(selectLeasesWithResults(ctx, q, `id = $1 AND expires_at <= $2 AND ended_at IS NULL`, id, now))
}

// DueGroupMembers returns the members of concurrency groups that have waited for too long.
func DueGroupMembers(ctx context.Context, q database.Querier, now database.Time) ([]Due, error) {
	return database.Rows(ctx, q, (*Due).fields, `SELECT id, run_id FROM group_members WHERE deadline <= $1`, now)
}

// GroupMemberIfDue returns a member of a concurrency group if its deadline has passed.
func GroupMemberIfDue(ctx context.Context, q database.Querier, id int64, now database.Time) (*plan.Member, error) {
	const query = `SELECT run_id, leg FROM group_members WHERE id = $1 AND deadline <= $2`
	return only(database.Rows(ctx, q, memberFields, query, id, now))
}
