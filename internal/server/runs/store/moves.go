package store

import (
	"baton/internal/engine/result"
	"baton/internal/storage/database"
	"context"
	"fmt"
	"slices"
)

// Status is where a run or a job stands, in GitHub's words.
type Status string

// The statuses.
const (
	// Pending is a run that waits for a concurrency group. A job is pending until it is first stored.
	Pending Status = "pending"
	// Waiting waits for an approval.
	Waiting Status = "waiting"
	// Delayed is a job's pause before a retry. It is Baton's own, and shows as Queued.
	Delayed    Status = "delayed"
	Queued     Status = "queued"
	InProgress Status = "in_progress"
	Completed  Status = "completed"
)

// moves lists where a job can go from each status. docs/architecture.md has the diagram.
var moves = map[Status][]Status{
	Pending:    {Waiting, Queued, Completed},
	Waiting:    {Queued, Completed},
	Queued:     {InProgress, Waiting, Completed},
	InProgress: {Delayed, Completed},
	Delayed:    {Queued, Completed},
}

// Move changes a job's status. It stores the job's other fields too, and gives a new job its id.
// It fails if the move is not one of those allowed, or if the stored job no longer has the status that j has.
func (j *Job) Move(tx *database.Tx, to Status) error {
	from := j.Status
	if !slices.Contains(moves[from], to) {
		return fmt.Errorf("job %d cannot go from %s to %s", j.ID, from, to)
	}
	j.Status = to
	if from == Pending {
		j.insert(tx)
		return nil
	}

	moved := tx.Change(`
		UPDATE jobs SET status = $3, facts = $4, demand = $5, conclusion = $6, fault = $7, fault_cause = $8,
			deadline = $9, queued_at = $10, completed_at = $11, line = $12
		WHERE id = $1 AND status = $2`,
		j.ID, from, to, database.JSON(j.Facts), database.JSON(j.Demand), j.Conclusion, database.JSON(j.Fault), j.cause(),
		j.Deadline, j.Queued, j.Completed, j.line())
	if !moved {
		j.Status = from
		return fmt.Errorf("job %d cannot go to %s, since it is no longer %s", j.ID, to, from)
	}
	noteChange(tx, j.RunID, j.ID)
	return nil
}

// CancelOpenJobs moves all of the attempt's jobs that have not ended to Completed, which every status may do.
// Unlike Move, it need not be able to read them. It returns their ids.
func (r Run) CancelOpenJobs(ctx context.Context, tx *database.Tx, fault *result.Fault) ([]int64, error) {
	ids, err := database.Column[int64](ctx, tx, `
		UPDATE jobs SET status = 'completed', conclusion = 'cancelled', fault = $3, fault_cause = $4,
			deadline = NULL, completed_at = $5, line = ''
		WHERE run_id = $1 AND run_attempt = $2 AND status <> 'completed' RETURNING id`,
		r.ID, r.Attempt, database.JSON(fault), fault.Cause, tx.Now())
	if err != nil {
		return nil, fmt.Errorf("cancel the jobs of run %d: %w", r.ID, err)
	}
	for _, id := range ids {
		noteChange(tx, r.ID, id)
	}
	return ids, nil
}

// CopyTo gives a later attempt of the run a job that has ended and is not to run again. The copy shares the job's leases.
func (j Job) CopyTo(tx *database.Tx, attempt int) {
	j.RunAttempt = attempt
	j.insert(tx)
}

func (j *Job) insert(tx *database.Tx) {
	j.ID = tx.Next("jobs")
	if j.OriginID == 0 {
		j.OriginID = j.ID
	}
	tx.Exec(`
		INSERT INTO jobs (id, run_id, run_attempt, leg, position, origin_id, created_at, facts, demand,
			status, conclusion, fault, fault_cause, deadline, queued_at, completed_at, line)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17)`,
		j.ID, j.RunID, j.RunAttempt, j.Leg, j.Position, j.OriginID, j.Created, database.JSON(j.Facts), database.JSON(j.Demand),
		j.Status, j.Conclusion, database.JSON(j.Fault), j.cause(), j.Deadline, j.Queued, j.Completed, j.line())
	noteChange(tx, j.RunID, j.ID)
}

// line returns the key of the job's line, which it needs only while it is queued.
func (j *Job) line() string {
	if j.Status != Queued {
		return ""
	}
	return lineKey(j.Demand)
}

func (j *Job) cause() result.Cause {
	if j.Fault == nil {
		return ""
	}
	return j.Fault.Cause
}
