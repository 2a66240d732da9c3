package store

import (
	"baton/internal/engine/matching"
	"baton/internal/engine/result"
	"baton/internal/storage/database"
	"context"
)

// Period is the time from a moment until now, for one repository or, with a RepositoryID of 0, for all.
type Period struct {
	RepositoryID int64
	Since        database.Time
}

// DailyRuns sums up the runs that passed or failed on one day of a period.
type DailyRuns struct {
	// Day counts from 0.
	Day, Passed, Failed int
	MeanMilliseconds    float64
}

// RunsByDay returns a sum for each day of a period on which a run passed or failed.
func RunsByDay(ctx context.Context, q database.Querier, period Period) ([]DailyRuns, error) {
	fields := func(d *DailyRuns) []any { return []any{&d.Day, &d.Passed, &d.Failed, &d.MeanMilliseconds} }
	return database.Rows(ctx, q, fields, `
		SELECT (updated_at - $1) / 86400000,
			COUNT(*) FILTER (WHERE conclusion = 'success'),
			COUNT(*) FILTER (WHERE conclusion = 'failure'),
			AVG(updated_at - started_at)
		FROM runs
		WHERE status = 'completed' AND conclusion IN ('success', 'failure') AND updated_at >= $1
			AND CAST($2 AS BIGINT) IN (0, repository_id)
		GROUP BY 1`, period.Since, period.RepositoryID)
}

// DailyWait is how long the jobs that started on one day of a period had waited for a runner.
type DailyWait struct {
	// Day counts from 0.
	Day              int
	MeanMilliseconds float64
}

// WaitsByDay returns the wait for each day of a period on which a job started.
func WaitsByDay(ctx context.Context, q database.Querier, period Period) ([]DailyWait, error) {
	fields := func(d *DailyWait) []any { return []any{&d.Day, &d.MeanMilliseconds} }
	return database.Rows(ctx, q, fields, `
		SELECT (started_at - $1) / 86400000, AVG(started_at - queued_at) FROM leases JOIN jobs ON jobs.id = job_id
		WHERE started_at >= $1 AND started_at >= queued_at AND CAST($2 AS BIGINT) IN (0, repository_id)
		GROUP BY 1`, period.Since, period.RepositoryID)
}

// FailedTries sums up the tries that failed for one cause, and had the same share of a runner.
type FailedTries struct {
	Cause        result.Cause
	Share        matching.Share
	Tries        int
	Milliseconds float64
}

// FailedTriesByCause returns the sums of a period, in the order of their causes. It leaves out the cancelled tries.
func FailedTriesByCause(ctx context.Context, q database.Querier, period Period) ([]FailedTries, error) {
	fields := func(f *FailedTries) []any { return []any{&f.Cause, database.JSON(&f.Share), &f.Tries, &f.Milliseconds} }
	return database.Rows(ctx, q, fields, `
		SELECT cause, share, COUNT(*), SUM(ended_at - started_at) FROM leases
		WHERE started_at >= $1 AND ended_at IS NOT NULL AND cause NOT IN ('', 'cancelled')
			AND CAST($2 AS BIGINT) IN (0, repository_id)
		GROUP BY cause, share ORDER BY cause`, period.Since, period.RepositoryID)
}
