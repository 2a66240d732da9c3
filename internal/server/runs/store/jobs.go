package store

import (
	"baton/internal/base/usererr"
	"baton/internal/engine/matching"
	"baton/internal/engine/result"
	"baton/internal/storage/database"
	"baton/internal/workflow/expr"
	"context"
	"time"
)

// Job is one leg in one attempt of a run.
type Job struct {
	ID, RunID     int64
	RunAttempt    int
	Leg, Position string
	// OriginID is the job whose leases are its own: itself, unless a re-run kept it.
	OriginID   int64
	Facts      Facts
	Demand     matching.Demand
	Status     Status
	Conclusion result.Conclusion
	Fault      *result.Fault
	// Deadline is when it stops waiting.
	Deadline, Created, Queued, Completed database.Time
}

// Facts is what a job keeps of its plan and its policy.
type Facts struct {
	ID          string       `json:"id"`
	Name        string       `json:"name"`
	Matrix      *expr.Object `json:"matrix,omitempty"`
	Needs       []string     `json:"needs,omitempty"`
	Labels      []string     `json:"labels,omitempty"`
	Group       string       `json:"group,omitempty"`
	Environment string       `json:"environment,omitempty"`
	// RunsOn is the position of that key.
	RunsOn       string        `json:"runs_on,omitempty"`
	QueueTimeout time.Duration `json:"queue_timeout,omitempty"`
	Tolerated    bool          `json:"tolerated,omitempty"`
	// Reason says why it was skipped.
	Reason  string   `json:"reason,omitempty"`
	Notices []string `json:"notices,omitempty"`
}

// Jobs returns those that meet a condition.
func Jobs(ctx context.Context, q database.Querier, condition string, args ...any) ([]Job, error) {
	return database.Rows(ctx, q, func(j *Job) []any {
		return []any{
			&j.ID, &j.RunID, &j.RunAttempt, &j.Leg, &j.Position, &j.OriginID, database.JSON(&j.Facts), database.JSON(&j.Demand),
			&j.Status, &j.Conclusion, database.JSON(&j.Fault), &j.Deadline, &j.Created, &j.Queued, &j.Completed,
		}
	}, `SELECT id, run_id, run_attempt, leg, position, origin_id, facts, demand, status, conclusion, fault, deadline, created_at, queued_at, completed_at FROM jobs WHERE `+condition, args...)
}

// JobByID finds one.
func JobByID(ctx context.Context, q database.Querier, id int64) (Job, error) {
	found, err := Jobs(ctx, q, `id = $1`, id)
	return database.First(found, err, usererr.NotFound.Errorf("there is no job %d", id))
}

// Jobs returns those of the attempt, in the order of the files.
func (r Run) Jobs(ctx context.Context, q database.Querier) ([]Job, error) {
	return Jobs(ctx, q, `run_id = $1 AND run_attempt = $2 ORDER BY position`, r.ID, r.Attempt)
}

// Save stores a job, and gives a new one its id.
func (j *Job) Save(tx *database.Tx) {
	if j.ID == 0 {
		j.ID = tx.Next("jobs")
	}
	if j.OriginID == 0 {
		j.OriginID = j.ID
	}
	var cause result.Cause
	if j.Fault != nil {
		cause = j.Fault.Cause
	}
	tx.Exec(`
		INSERT INTO jobs (id, run_id, run_attempt, leg, position, origin_id, created_at, facts, demand, status, conclusion, fault, deadline, queued_at, completed_at, fault_cause)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16)
		ON CONFLICT (id) DO UPDATE SET facts = $8, demand = $9, status = $10, conclusion = $11, fault = $12, deadline = $13, queued_at = $14, completed_at = $15, fault_cause = $16`,
		j.ID, j.RunID, j.RunAttempt, j.Leg, j.Position, j.OriginID, j.Created, database.JSON(j.Facts), database.JSON(j.Demand),
		j.Status, j.Conclusion, database.JSON(j.Fault), j.Deadline, j.Queued, j.Completed, cause)
}
