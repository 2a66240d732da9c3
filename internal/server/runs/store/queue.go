package store

import (
	"baton/internal/engine/matching"
	"baton/internal/storage/database"
	"context"
	"fmt"
	"strings"
)

// Waiter is a job that waits for a runner, a retry or a review. Without a JobID, it waits for a concurrency group.
type Waiter struct {
	JobID, RunID, RepositoryID int64
	Repository                 string
	// Name is the key of the leg that waits for a concurrency group, or else the title of the run.
	Name  string
	Group string
	// RunStarted is when the run's latest attempt began.
	RunStarted, Deadline database.Time
}

// waiters is a table of all that has a deadline for its wait.
const waiters = `(
	SELECT id AS job_id, run_id, '' AS leg, '' AS group_key, deadline FROM jobs WHERE deadline IS NOT NULL
	UNION ALL SELECT 0, run_id, leg, name_key, deadline FROM group_members WHERE deadline IS NOT NULL) AS w`

// Waiters returns a page of all that waits, the oldest first.
func Waiters(ctx context.Context, q database.Querier, page database.Page) ([]Waiter, error) {
	fields := func(w *Waiter) []any {
		return []any{&w.JobID, &w.RunID, &w.Name, &w.Group, &w.Deadline, &w.RunStarted, &w.RepositoryID, &w.Repository}
	}
	return database.Rows(ctx, q, fields, `
		SELECT job_id, run_id, COALESCE(NULLIF(leg, ''), title), group_key, deadline, started_at, repository_id, repositories.name
		FROM `+waiters+` JOIN runs ON runs.id = run_id JOIN repositories ON repositories.id = repository_id
		ORDER BY run_id, job_id, leg`+page.Clause())
}

// CountWaiters counts all that waits.
func CountWaiters(ctx context.Context, q database.Querier) (int, error) {
	return database.Value[int](ctx, q, `SELECT COUNT(*) FROM `+waiters)
}

// DemandCount is how many queued jobs have one demand.
type DemandCount struct {
	Demand matching.Demand
	Jobs   int
}

// CountQueuedByDemand counts the jobs that wait for a runner.
func CountQueuedByDemand(ctx context.Context, q database.Querier) ([]DemandCount, error) {
	fields := func(c *DemandCount) []any { return []any{database.JSON(&c.Demand), &c.Jobs} }
	return database.Rows(ctx, q, fields, `SELECT demand, COUNT(*) FROM jobs WHERE status = 'queued' GROUP BY demand`)
}

// AwaitingReview returns the attempt's jobs that wait for someone to review their deployment.
func (r Run) AwaitingReview(ctx context.Context, q database.Querier) ([]Job, error) {
	return selectJobs(ctx, q, `run_id = $1 AND run_attempt = $2 AND status = 'waiting'`, r.ID, r.Attempt)
}

// RunWaitingToDeploy returns the id of a run that waits for a review to deploy to a repository's environment, or 0.
func RunWaitingToDeploy(ctx context.Context, q database.Querier, repositoryID int64, environment string) (int64, error) {
	waiting, err := selectJobs(ctx, q, `status = 'waiting'`)
	if err != nil {
		return 0, fmt.Errorf("read the jobs that wait for a review: %w", err)
	}
	for _, job := range waiting {
		if job.Demand.Repository == repositoryID && strings.EqualFold(job.Facts.Environment, environment) {
			return job.RunID, nil
		}
	}
	return 0, nil
}
