package query

import (
	"baton/internal/engine/report"
	"baton/internal/server/runs/store"
	"context"
)

// Changes is what has become of an attempt since a cursor. Its JSON is stable.
type Changes struct {
	Run store.Run `json:"run"`
	// Jobs are those that have changed, as they stand. They have their tries, and the last steps of one that is running.
	Jobs []report.Job `json:"jobs"`
	// Cursor is where to go on. More says that there may be more changes already.
	Cursor int64 `json:"cursor"`
	More   bool  `json:"more"`
}

// Changes returns the first of an attempt's changes after a cursor. Its cost does not depend on the size of the run.
func (r *Reader) Changes(ctx context.Context, attempt store.Run, cursor int64) (Changes, error) {
	found, err := attempt.ChangesAfter(ctx, r.db, cursor, jobsAtOnce)
	if err != nil {
		return Changes{}, err
	}
	changes := Changes{Run: attempt, Jobs: []report.Job{}, Cursor: cursor, More: len(found) == jobsAtOnce}
	var ids []int64
	for _, change := range found {
		ids = append(ids, change.JobID)
		changes.Cursor = change.Number
	}
	stored, err := r.jobsByIDs(ctx, attempt, ids, glance())
	if err != nil {
		return Changes{}, err
	}

	reasons := newReasons(r.db)
	for _, job := range stored {
		if job.Row.RunAttempt != attempt.Attempt {
			continue
		}
		described, err := describeJob(ctx, job, reasons)
		if err != nil {
			return Changes{}, err
		}
		changes.Jobs = append(changes.Jobs, described)
	}
	return changes, nil
}
