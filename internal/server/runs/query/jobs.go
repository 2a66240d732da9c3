package query

import (
	"baton/internal/base/usererr"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"baton/internal/server/repos"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"cmp"
	"context"
	"fmt"
	"slices"
)

// Job is a job as it is stored.
type Job struct {
	// Attempt is the attempt of the run that the job was found in.
	Attempt store.Run
	Row     store.Job
	// Tries has the lease of each try, the oldest first.
	Tries []store.Lease
}

// Job returns one of a repository's jobs. The zero Repository stands for any.
func (r *Reader) Job(ctx context.Context, repository repos.Repository, id int64) (Job, error) {
	row, err := store.JobByID(ctx, r.db, id)
	if err != nil {
		return Job{}, err
	}
	latest, err := r.Run(ctx, repository, row.RunID)
	if err != nil {
		return Job{}, err
	}
	return r.inItsAttempt(ctx, latest, row)
}

// JobOfRun returns a job of any attempt of a run.
func (r *Reader) JobOfRun(ctx context.Context, latest store.Run, id int64) (Job, error) {
	row, err := store.JobByID(ctx, r.db, id)
	if err != nil && usererr.KindOf(err) != usererr.NotFound {
		return Job{}, err
	}
	if row.RunID != latest.ID {
		return Job{}, usererr.NotFound.Errorf("run %d has no such job", latest.ID)
	}
	return r.inItsAttempt(ctx, latest, row)
}

func (r *Reader) inItsAttempt(ctx context.Context, latest store.Run, row store.Job) (Job, error) {
	attempt, err := r.Attempt(ctx, latest, row.RunAttempt)
	if err != nil {
		return Job{}, err
	}
	return r.withTries(ctx, attempt, row)
}

func (r *Reader) withTries(ctx context.Context, attempt store.Run, row store.Job) (Job, error) {
	tries, err := row.Attempts(ctx, r.db)
	if err != nil {
		return Job{}, fmt.Errorf("read the tries of job %d: %w", row.ID, err)
	}
	return Job{Attempt: attempt, Row: row, Tries: tries}, nil
}

// Jobs returns all of an attempt's jobs, in the order of the files.
func (r *Reader) Jobs(ctx context.Context, attempt store.Run) ([]Job, error) {
	rows, err := attempt.Jobs(ctx, r.db)
	if err != nil {
		return nil, fmt.Errorf("read the jobs of run %d: %w", attempt.ID, err)
	}
	tries, err := attempt.Attempts(ctx, r.db)
	if err != nil {
		return nil, fmt.Errorf("read the tries of run %d: %w", attempt.ID, err)
	}

	jobs := make([]Job, len(rows))
	for i, row := range rows {
		jobs[i] = Job{Attempt: attempt, Row: row, Tries: tries[row.OriginID]}
	}
	return jobs, nil
}

// PageOfJobs returns a page of an attempt's jobs, and counts them all. It can include those of the earlier attempts.
func (r *Reader) PageOfJobs(ctx context.Context, attempt store.Run, withEarlier bool, page database.Page) ([]Job, int, error) {
	filter := store.JobFilter{RunID: attempt.ID, Attempt: attempt.Attempt, WithEarlier: withEarlier}
	total, err := store.CountMatchingJobs(ctx, r.db, filter)
	if err != nil {
		return nil, 0, fmt.Errorf("count the jobs of run %d: %w", attempt.ID, err)
	}
	rows, err := store.SearchJobs(ctx, r.db, filter, page)
	if err != nil {
		return nil, 0, fmt.Errorf("read the jobs of run %d: %w", attempt.ID, err)
	}

	jobs := make([]Job, len(rows))
	for i, row := range rows {
		jobs[i], err = r.withTries(ctx, attempt, row)
		if err != nil {
			return nil, 0, err
		}
	}
	return jobs, total, nil
}

// DescribeJob returns a job as users see it.
func (r *Reader) DescribeJob(ctx context.Context, job Job) (report.Job, error) {
	return describeJob(ctx, job, newReasons(r.db))
}

func describeJob(ctx context.Context, stored Job, reasons *reasons) (report.Job, error) {
	row := stored.Row
	waitsFor, err := reasons.ofJob(ctx, row)
	if err != nil {
		return report.Job{}, err
	}
	job := report.Job{
		ID:          row.Facts.ID,
		Key:         row.Leg,
		Name:        row.Facts.Name,
		Workflow:    stored.Attempt.Path,
		Title:       stored.Attempt.Title,
		Matrix:      row.Facts.Matrix,
		Environment: row.Facts.Environment,
		Tolerated:   row.Facts.Tolerated,
		Reason:      cmp.Or(row.Facts.Reason, waitsFor),
		Needs:       row.Facts.Needs,
		Queued:      row.Created.Time,
		JobID:       row.ID,
		Attempts:    len(stored.Tries),
	}
	for _, try := range stored.Tries {
		job.History = append(job.History, report.Attempt{
			Runner:     try.RunnerName,
			Conclusion: try.Result.Conclusion,
			Fault:      try.Result.Fault,
			Started:    try.Started.Time,
			Ended:      try.Ended.Time,
			LogSize:    try.LogSize,
			Readings:   try.Readings,
		})
	}

	// A job that waits for its next try shows nothing of the last one.
	if len(stored.Tries) > 0 && (row.Status == store.InProgress || row.Status == store.Completed) {
		last := stored.Tries[len(stored.Tries)-1]
		job.Job = last.Result
		job.Log = fmt.Sprintf("baton logs %d --job %d", row.RunID, row.ID)
		job.Started = last.Started.Time // This is by the server's clock, as the run's times are.
		if row.Status == store.InProgress && last.Ended.IsZero() && last.Result.Waiting != "" {
			job.Reason = "waiting: " + last.Result.Waiting
		}
	}

	job.Conclusion = row.Conclusion
	job.Fault = row.Fault
	job.Ended = row.Completed.Time
	job.Steps = append([]result.Step{}, job.Steps...)
	job.Notices = slices.Concat(row.Facts.Notices, job.Notices)
	if job.Fault != nil {
		job.Cause = &job.Fault.Cause
	}
	return job, nil
}
