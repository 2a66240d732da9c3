package store

import (
	"baton/internal/base/usererr"
	"baton/internal/engine/matching"
	"baton/internal/engine/result"
	"baton/internal/storage/database"
	"baton/internal/workflow/expr"
	"context"
	"database/sql"
	"fmt"
	"time"
)

// Job is one leg in one attempt of a run.
type Job struct {
	ID         int64
	RunID      int64
	RunAttempt int
	// Leg is the key of the job's leg in the plan, and Position sorts jobs in the order of the files.
	Leg      string
	Position string
	// OriginID is the job whose leases count as this one's. That is the job itself, unless a re-run kept it.
	OriginID int64
	Facts    Facts
	Demand   matching.Demand
	// Status changes only through Move.
	Status     Status
	Conclusion result.Conclusion
	Fault      *result.Fault
	// Deadline is when the job stops waiting for a runner, a review or a retry.
	Deadline  database.Time
	Created   database.Time
	Queued    database.Time
	Completed database.Time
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
	// RunsOn is the position of that key in the workflow's file.
	RunsOn       string        `json:"runs_on,omitempty"`
	QueueTimeout time.Duration `json:"queue_timeout,omitempty"`
	Tolerated    bool          `json:"tolerated,omitempty"`
	// Reason says why the job was skipped.
	Reason  string   `json:"reason,omitempty"`
	Notices []string `json:"notices,omitempty"`
}

const jobColumns = `id, run_id, run_attempt, leg, position, origin_id, facts, demand,
	status, conclusion, fault, deadline, created_at, queued_at, completed_at`

func (j *Job) fields() []any { return j.fieldsWith(database.JSON(&j.Fault)) }

// fieldsWith is fields, with another scanner for the fault.
func (j *Job) fieldsWith(fault sql.Scanner) []any {
	return []any{
		&j.ID, &j.RunID, &j.RunAttempt, &j.Leg, &j.Position, &j.OriginID, database.JSON(&j.Facts), database.JSON(&j.Demand),
		&j.Status, &j.Conclusion, fault, &j.Deadline, &j.Created, &j.Queued, &j.Completed,
	}
}

func selectJobs(ctx context.Context, q database.Querier, condition string, args ...any) ([]Job, error) {
	found, err := database.Rows(ctx, q, (*Job).fields, `SELECT `+jobColumns+` FROM jobs WHERE `+condition, args...)
	if err != nil {
		return nil, fmt.Errorf("read jobs: %w", err)
	}
	return found, nil
}

// only returns the one row that a query may have found, or nil.
func only[T any](found []T, err error) (*T, error) {
	if err != nil || len(found) == 0 {
		return nil, err
	}
	return &found[0], nil
}

// JobByID returns the job that has an id.
func JobByID(ctx context.Context, q database.Querier, id int64) (Job, error) {
	found, err := selectJobs(ctx, q, `id = $1`, id)
	return database.First(found, err, usererr.NotFound.Errorf("there is no job %d", id))
}

// Jobs returns the attempt's jobs, in the order of the files.
func (r Run) Jobs(ctx context.Context, q database.Querier) ([]Job, error) {
	return selectJobs(ctx, q, `run_id = $1 AND run_attempt = $2 ORDER BY position`, r.ID, r.Attempt)
}

// JobOfLeg returns the attempt's job for a leg, or nil if nothing has been decided about the leg yet.
func (r Run) JobOfLeg(ctx context.Context, q database.Querier, leg string) (*Job, error) {
	return only(selectJobs(ctx, q, `run_id = $1 AND run_attempt = $2 AND leg = $3`, r.ID, r.Attempt, leg))
}

// JobsToHalt returns up to limit of the attempt's jobs that have neither ended nor been told to end at once.
func (r Run) JobsToHalt(ctx context.Context, q database.Querier, limit int) ([]Job, error) {
	return selectJobs(ctx, q, `run_id = $1 AND run_attempt = $2 AND status <> 'completed'
		AND NOT EXISTS (SELECT 1 FROM leases WHERE job_id = jobs.id AND ended_at IS NULL AND stop_at_once)
		ORDER BY id LIMIT $3`, r.ID, r.Attempt, limit)
}

// PassedJobs returns the attempt's jobs that have succeeded, in the order in which they ended.
func (r Run) PassedJobs(ctx context.Context, q database.Querier) ([]Job, error) {
	return selectJobs(ctx, q, `run_id = $1 AND run_attempt = $2 AND conclusion = 'success' ORDER BY completed_at, id`,
		r.ID, r.Attempt)
}

// HasJobInReview reports whether any job of a run waits for someone to review its deployment.
func HasJobInReview(ctx context.Context, q database.Querier, runID int64) (bool, error) {
	return database.Value[bool](ctx, q, `SELECT EXISTS (SELECT 1 FROM jobs WHERE run_id = $1 AND status = 'waiting')`, runID)
}
