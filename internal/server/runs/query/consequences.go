package query

import (
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"baton/internal/server/runs/store"
	"context"
	"fmt"
	"slices"
	"time"
)

// mayFollowAnother reports whether a job may have failed only because one of its needs had.
func mayFollowAnother(job report.Job) bool {
	return job.Fault != nil && job.Fault.Cause != result.CauseCancelled && len(job.Needs) > 0
}

// Origins returns the findings under which a job of the run is folded.
// It returns none for a job that failed for a reason of its own.
func (r Run) Origins(job report.Job) []report.Finding {
	if job.Fault == nil {
		return nil
	}
	var origins []report.Finding
	for _, finding := range r.Findings {
		if slices.Contains(finding.Jobs, job.Name) {
			return nil // Names need not be unique, so this may be the job itself.
		}
		if slices.Contains(finding.Consequences, job.Name) {
			origins = append(origins, finding)
		}
	}
	return origins
}

// Around describes the attempt of a job that may have failed because another had.
// For any other job it reads nothing, and the run that it returns has no jobs.
func (r *Reader) Around(ctx context.Context, attempt store.Run, job report.Job) (Run, error) {
	if !mayFollowAnother(job) {
		return Run{Run: attempt}, nil
	}
	o, err := r.RecentOutline(ctx, attempt)
	if err == nil && !o.extras[job.JobID].hasEnded {
		o, err = r.Outline(ctx, attempt)
	}
	if err != nil {
		return Run{}, fmt.Errorf("read the jobs around '%s': %w", job.Name, err)
	}
	run := o.Run
	run.Run = attempt
	return run, nil
}

// AroundFrom returns the moment from which Around will not have to outline a large run ahead of its time.
// Whoever asks for each of a run's jobs waits for that, and so has them share one outline.
func (r *Reader) AroundFrom(attempt store.Run, job report.Job) time.Time {
	o, found := r.outlines.kept.Get(attemptKey{attempt.ID, attempt.Attempt})
	if !found || !mayFollowAnother(job) || o.extras[job.JobID].hasEnded || attempt.Status == store.Completed {
		return time.Time{}
	}
	return o.Expires()
}
