package store

import (
	"baton/internal/storage/database"
	"context"
	"fmt"
)

// noteChange gives a job the next number of its run, so that those who follow the run find it.
// Writers take turns, so the numbers become visible in their order.
func noteChange(tx *database.Tx, runID, jobID int64) {
	tx.Exec(`
		INSERT INTO job_changes (job_id, run_id, number)
		VALUES ($2, $1, (SELECT COALESCE(MAX(number), 0) + 1 FROM job_changes WHERE run_id = $1))
		ON CONFLICT (job_id) DO UPDATE SET number = excluded.number`, runID, jobID)
}

// LastChange returns the number of the last change of any of the run's jobs, or 0.
func (r Run) LastChange(ctx context.Context, q database.Querier) (int64, error) {
	number, err := database.Value[int64](ctx, q, `SELECT COALESCE(MAX(number), 0) FROM job_changes WHERE run_id = $1`, r.ID)
	if err != nil {
		return 0, fmt.Errorf("read the last change of run %d: %w", r.ID, err)
	}
	return number, nil
}

// Change is the last change of one job: of its status, its steps or its log.
type Change struct{ Number, JobID int64 }

// ChangesAfter returns the first changes after a number, in their order. They may be of jobs of any attempt.
func (r Run) ChangesAfter(ctx context.Context, q database.Querier, number int64, limit int) ([]Change, error) {
	fields := func(c *Change) []any { return []any{&c.Number, &c.JobID} }
	const query = `SELECT number, job_id FROM job_changes WHERE run_id = $1 AND number > $2 ORDER BY number LIMIT $3`
	changes, err := database.Rows(ctx, q, fields, query, r.ID, number, limit)
	if err != nil {
		return nil, fmt.Errorf("read the changes of run %d: %w", r.ID, err)
	}
	return changes, nil
}
