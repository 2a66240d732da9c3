package query

import (
	"baton/internal/base/usererr"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"context"
	"fmt"
)

// Waiting is a job that is ready and has no runner. Without a JobID, it is a job or a run that waits for a concurrency group.
// Its JSON is stable.
type Waiting struct {
	JobID      int64         `json:"job_id,omitempty"`
	RunID      int64         `json:"run_id"`
	Repository string        `json:"repository"`
	Name       string        `json:"name"`
	Labels     []string      `json:"labels,omitempty"`
	Reason     string        `json:"reason"`
	Since      database.Time `json:"since"`
	Deadline   database.Time `json:"deadline"`
}

// Queue returns a page of all that waits, the oldest first, and counts it all.
func (r *Reader) Queue(ctx context.Context, page database.Page) ([]Waiting, int, error) {
	total, err := store.CountWaiters(ctx, r.db)
	if err != nil {
		return nil, 0, fmt.Errorf("count the queue: %w", err)
	}
	waiters, err := store.Waiters(ctx, r.db, page)
	if err != nil {
		return nil, 0, fmt.Errorf("read the queue: %w", err)
	}

	reasons := newReasons(r.db)
	queue := make([]Waiting, len(waiters))
	for i, waiter := range waiters {
		queue[i], err = r.describeWaiter(ctx, waiter, reasons)
		if err != nil {
			return nil, 0, err
		}
	}
	return queue, total, nil
}

func (r *Reader) describeWaiter(ctx context.Context, waiter store.Waiter, reasons *reasons) (Waiting, error) {
	waiting := Waiting{
		JobID:      waiter.JobID,
		RunID:      waiter.RunID,
		Repository: waiter.Repository,
		Name:       waiter.Name,
		Since:      waiter.RunStarted,
		Deadline:   waiter.Deadline,
	}
	var err error
	if waiter.JobID == 0 {
		waiting.Reason, err = reasons.ofGroup(ctx, waiter.RepositoryID, waiter.Group)
		return waiting, err
	}

	job, err := store.JobByID(ctx, r.db, waiter.JobID)
	if usererr.KindOf(err) == usererr.NotFound { // Its run has been deleted since the queue was read.
		return waiting, nil
	}
	if err != nil {
		return Waiting{}, err
	}
	waiting.Name = job.Facts.Name
	waiting.Labels = job.Facts.Labels
	waiting.Since = job.Created
	waiting.Reason, err = reasons.ofJob(ctx, job)
	return waiting, err
}
