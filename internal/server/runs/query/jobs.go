package query

import (
	"baton/internal/base/usererr"
	"baton/internal/engine/drive"
	"baton/internal/engine/report"
	"baton/internal/server/repos"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"context"
	"fmt"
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
	tries, err := row.Leases(ctx, r.db)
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
	tries, err := attempt.Leases(ctx, r.db)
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
	waiting, err := reasons.ofJob(ctx, row)
	if err != nil {
		return report.Job{}, err
	}
	planned := report.Job{
		ID:          row.Facts.ID,
		Key:         row.Leg,
		Name:        row.Facts.Name,
		Workflow:    stored.Attempt.Path,
		Title:       stored.Attempt.Title,
		Matrix:      row.Facts.Matrix,
		Environment: row.Facts.Environment,
		Tolerated:   row.Facts.Tolerated,
		Reason:      row.Facts.Reason,
		Needs:       row.Facts.Needs,
		Queued:      row.Created.Time,
		JobID:       row.ID,
	}
	record := drive.Record{
		Waiting:    waiting,
		Log:        fmt.Sprintf("baton logs %d --job %d", row.RunID, row.ID),
		Notices:    row.Facts.Notices,
		Conclusion: row.Conclusion,
		Fault:      row.Fault,
		Ended:      row.Completed.Time,
	}
	for _, lease := range stored.Tries {
		record.Tries = append(record.Tries, drive.Try{
			Runner:   lease.RunnerName,
			Result:   lease.Result,
			Started:  lease.Started.Time,
			Ended:    lease.Ended.Time,
			LogSize:  lease.LogSize,
			Readings: lease.Readings,
		})
	}
	return drive.DescribeJob(planned, record), nil
}
