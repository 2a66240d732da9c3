package query

import (
	"baton/internal/server/runs/scheduler"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"cmp"
	"context"
)

// Waiting is a job that is ready and has no runner or, without a JobID, a job or a run that waits for a concurrency group. Its JSON is stable.
type Waiting struct {
	JobID      int64         `json:"job_id,omitempty"`
	RunID      int64         `json:"run_id"`
	Repository string        `json:"repository"`
	Name       string        `json:"name"`
	Labels     []string      `json:"labels,omitempty"`
	Reason     string        `json:"reason"`
	Since      database.Time `json:"since"`
	Deadline   database.Time `json:"deadline"`

	repositoryID int64
	group        string
}

// Queue returns a page of all that waits, the oldest first, and counts it.
func Queue(ctx context.Context, s *scheduler.Scheduler, page database.Page) ([]Waiting, int, error) {
	const waiting = `(
		SELECT id AS job_id, run_id, '' AS leg, '' AS group_key, deadline FROM jobs WHERE deadline IS NOT NULL
		UNION ALL SELECT 0, run_id, leg, name_key, deadline FROM group_members WHERE deadline IS NOT NULL) AS w`
	total, countErr := database.Value[int](ctx, s.DB, `SELECT COUNT(*) FROM `+waiting)
	queue, err := database.Rows(ctx, s.DB, func(w *Waiting) []any {
		return []any{&w.JobID, &w.RunID, &w.Name, &w.group, &w.Deadline, &w.Since, &w.repositoryID, &w.Repository}
	}, `SELECT job_id, run_id, COALESCE(NULLIF(leg, ''), title), group_key, deadline, started_at, repository_id, repositories.name
		FROM `+waiting+` JOIN runs ON runs.id = run_id JOIN repositories ON repositories.id = repository_id ORDER BY run_id, job_id, leg`+page.Clause())
	r := newReader(ctx, s)
	for i, w := range queue {
		if w.JobID == 0 {
			queue[i].Reason = r.blocked(w.repositoryID, w.group)
			continue
		}
		rows, jobErr := store.Jobs(ctx, s.DB, `id = $1`, w.JobID)
		for _, row := range rows {
			queue[i].Name = row.Facts.Name
			queue[i].Labels = row.Facts.Labels
			queue[i].Reason = r.reason(row)
			queue[i].Since = row.Created
		}
		err = cmp.Or(err, jobErr)
	}
	return queue, total, cmp.Or(countErr, err, r.err)
}
