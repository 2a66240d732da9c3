package store

import (
	"baton/internal/engine/plan"
	"baton/internal/storage/database"
	"context"
)

// Things that are due are found in two steps. A query outside any transaction returns some ids. Each id then gets
// a transaction of its own, which reads the row again, and gets nil if it is no longer due.

// dueAtOnce bounds how many ids one look returns.
const dueAtOnce = ` LIMIT 500`

// DueRetries returns the ids of delayed jobs whose pause is over.
func DueRetries(ctx context.Context, q database.Querier, now database.Time) ([]int64, error) {
	return database.Column[int64](ctx, q, `SELECT id FROM jobs WHERE deadline <= $1 AND status = 'delayed'`+dueAtOnce, now)
}

// DueJobs returns the ids of jobs whose deadline has passed, whatever they wait for.
func DueJobs(ctx context.Context, q database.Querier, now database.Time) ([]int64, error) {
	return database.Column[int64](ctx, q, `SELECT id FROM jobs WHERE deadline <= $1`+dueAtOnce, now)
}

// JobIfDue returns a job if its deadline has passed.
func JobIfDue(ctx context.Context, q database.Querier, id int64, now database.Time) (*Job, error) {
	return only(selectJobs(ctx, q, `id = $1 AND deadline <= $2`, id, now))
}

// DueLeases returns the ids of live leases that have not been renewed in time.
func DueLeases(ctx context.Context, q database.Querier, now database.Time) ([]int64, error) {
	return database.Column[int64](ctx, q, `SELECT id FROM leases WHERE expires_at <= $1 AND ended_at IS NULL`+dueAtOnce, now)
}

// LeaseIfDue returns a lease, with its result so far, if it is live and has expired.
func LeaseIfDue(ctx context.Context, q database.Querier, id int64, now database.Time) (*Lease, error) {
	return only(selectLeasesWithResults(ctx, q, `id = $1 AND expires_at <= $2 AND ended_at IS NULL`, id, now))
}

// DueGroupMembers returns the ids of the members of concurrency groups that have waited for too long.
func DueGroupMembers(ctx context.Context, q database.Querier, now database.Time) ([]int64, error) {
	return database.Column[int64](ctx, q, `SELECT id FROM group_members WHERE deadline <= $1`+dueAtOnce, now)
}

// GroupMemberIfDue returns a member of a concurrency group if its deadline has passed.
func GroupMemberIfDue(ctx context.Context, q database.Querier, id int64, now database.Time) (*plan.Member, error) {
	const query = `SELECT run_id, leg FROM group_members WHERE id = $1 AND deadline <= $2`
	return only(database.Rows(ctx, q, memberFields, query, id, now))
}
