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

	// summaries is set only where the job is read to be encoded.
	summaries []store.Summary
}

// Job returns one of a repository's jobs, with the results of its tries. The zero Repository stands for any.
func (r *Reader) Job(ctx context.Context, repository repos.Repository, id int64) (Job, error) {
	return r.job(ctx, repository, id, everything())
}

// JobForLogs is Job without the results, for whoever wants only the logs.
func (r *Reader) JobForLogs(ctx context.Context, repository repos.Repository, id int64) (Job, error) {
	return r.job(ctx, repository, id, noResults())
}

func (r *Reader) job(ctx context.Context, repository repos.Repository, id int64, trim store.Trim) (Job, error) {
	rows, err := store.JobsByIDs(ctx, r.db, []int64{id}, trim)
	row, err := database.First(rows, err, usererr.NotFound.Errorf("there is no job %d", id))
	if err != nil {
		return Job{}, err
	}
	latest, err := r.Run(ctx, repository, row.RunID)
	if err != nil {
		return Job{}, err
	}
	return r.inItsAttempt(ctx, latest, row, trim)
}

// JobOfRun returns a job of any attempt of a run, with the results of its tries.
func (r *Reader) JobOfRun(ctx context.Context, latest store.Run, id int64) (Job, error) {
	return r.jobOfRun(ctx, latest, id, everything())
}

// JobOfRunForLogs is JobOfRun without the results.
func (r *Reader) JobOfRunForLogs(ctx context.Context, latest store.Run, id int64) (Job, error) {
	return r.jobOfRun(ctx, latest, id, noResults())
}

func (r *Reader) jobOfRun(ctx context.Context, latest store.Run, id int64, trim store.Trim) (Job, error) {
	rows, err := store.JobsByIDs(ctx, r.db, []int64{id}, trim)
	if err != nil {
		return Job{}, err
	}
	if len(rows) == 0 || rows[0].RunID != latest.ID {
		return Job{}, usererr.NotFound.Errorf("run %d has no such job", latest.ID)
	}
	return r.inItsAttempt(ctx, latest, rows[0], trim)
}

func (r *Reader) inItsAttempt(ctx context.Context, latest store.Run, row store.Job, trim store.Trim) (Job, error) {
	attempt, err := r.Attempt(ctx, latest, row.RunAttempt)
	if err != nil {
		return Job{}, err
	}
	jobs, err := r.withTries(ctx, attempt, []store.Job{row}, trim)
	return database.First(jobs, err, nil)
}

func (r *Reader) withTries(ctx context.Context, attempt store.Run, rows []store.Job, trim store.Trim) ([]Job, error) {
	tries, err := store.TriesOf(ctx, r.db, rows, trim)
	if err != nil {
		return nil, fmt.Errorf("read run %d: %w", attempt.ID, err)
	}
	jobs := make([]Job, len(rows))
	for i, row := range rows {
		jobs[i] = Job{Attempt: attempt, Row: row, Tries: tries[row.OriginID]}
	}
	return jobs, nil
}

// jobsByIDs returns some of a run's jobs, in the order of the files.
func (r *Reader) jobsByIDs(ctx context.Context, attempt store.Run, ids []int64, trim store.Trim) ([]Job, error) {
	rows, err := store.JobsByIDs(ctx, r.db, ids, trim)
	if err != nil {
		return nil, fmt.Errorf("read run %d: %w", attempt.ID, err)
	}
	return r.withTries(ctx, attempt, rows, trim)
}

// EachJob passes on an attempt's jobs in the order of the files, one at a time. Their results have only their steps.
func (r *Reader) EachJob(ctx context.Context, attempt store.Run, visit func(Job) error) error {
	ids, err := r.jobIDs(ctx, attempt)
	if err != nil {
		return err
	}
	for _, id := range ids {
		jobs, err := r.jobsByIDs(ctx, attempt, []int64{id}, onlySteps())
		job, err := database.First(jobs, err, fmt.Errorf("run %d was deleted while it was being read", attempt.ID))
		if err != nil {
			return err
		}
		if err := visit(job); err != nil {
			return err
		}
	}
	return nil
}

// PageOfJobs returns a page of an attempt's jobs, and counts them all. It can include those of the earlier attempts.
// Their results have only their steps.
func (r *Reader) PageOfJobs(ctx context.Context, attempt store.Run, withEarlier bool, page database.Page) ([]Job, int, error) {
	filter := store.JobFilter{RunID: attempt.ID, Attempt: attempt.Attempt, WithEarlier: withEarlier}
	total, err := store.CountMatchingJobs(ctx, r.db, filter)
	if err != nil {
		return nil, 0, fmt.Errorf("count the jobs of run %d: %w", attempt.ID, err)
	}
	ids, err := store.SearchJobIDs(ctx, r.db, filter, page)
	if err != nil {
		return nil, 0, fmt.Errorf("list the jobs of run %d: %w", attempt.ID, err)
	}
	jobs, err := r.jobsByIDs(ctx, attempt, ids, listedSteps())
	if err != nil {
		return nil, 0, err
	}
	return jobs, total, nil
}

// DescribeJob returns a job as users see it, but without its summaries.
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
