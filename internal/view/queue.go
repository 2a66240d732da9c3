package view

import (
	"baton/internal/ledger"
	"baton/internal/scheduler"
	"baton/internal/store"
	"cmp"
	"context"
)

// Waiting is a job that is ready, and has no runner. Its JSON is stable.
type Waiting struct {
	JobID      int64      `json:"job_id"`
	RunID      int64      `json:"run_id"`
	Repository string     `json:"repository"`
	Name       string     `json:"name"`
	Labels     []string   `json:"labels"`
	Reason     string     `json:"reason"`
	Since      store.Time `json:"since"`
	Deadline   store.Time `json:"deadline"`
}

// Queue returns a page of the jobs that wait for a runner, a retry or a review, the oldest first, and counts them all.
func Queue(ctx context.Context, s *scheduler.Scheduler, page store.Page) ([]Waiting, int, error) {
	total, countErr := store.Value[int](ctx, s.DB, `SELECT COUNT(*) FROM jobs WHERE deadline IS NOT NULL`)
	rows, err := ledger.Jobs(ctx, s.DB, `id IN (SELECT id FROM jobs WHERE deadline IS NOT NULL) ORDER BY id`+page.Clause())
	r, queue := newReader(ctx, s), []Waiting{}
	for _, row := range rows {
		repository, nameErr := store.Value[string](ctx, s.DB, `SELECT name FROM repositories WHERE id = $1`, row.Demand.Repository)
		queue, err = append(queue, Waiting{row.ID, row.RunID, repository, row.Facts.Name, row.Facts.Labels, r.reason(row), row.Created, row.Deadline}), cmp.Or(err, nameErr)
	}
	return queue, total, cmp.Or(countErr, err, r.err)
}
