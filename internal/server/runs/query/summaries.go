package query

import (
	"baton/internal/server/runs/store"
	"context"
)

// Summaries lists those of a job's last try, in the order of its steps.
func (r *Reader) Summaries(ctx context.Context, job Job) ([]store.Summary, error) {
	byJob, err := r.summariesOf(ctx, []Job{job})
	return byJob[job.Row.ID], err
}

// summariesOf lists the summaries of each job's last try, by the job's id.
func (r *Reader) summariesOf(ctx context.Context, jobs []Job) (map[int64][]store.Summary, error) {
	var leaseIDs []int64
	jobOfLease := map[int64]int64{}
	for _, job := range jobs {
		awaitsAnother := job.Row.Status != store.InProgress && job.Row.Status != store.Completed
		if len(job.Tries) == 0 || awaitsAnother {
			continue
		}
		last := job.Tries[len(job.Tries)-1]
		leaseIDs = append(leaseIDs, last.ID)
		jobOfLease[last.ID] = job.Row.ID
	}
	all, err := store.SummariesOf(ctx, r.db, leaseIDs)
	if err != nil {
		return nil, err
	}

	byJob := map[int64][]store.Summary{}
	for _, summary := range all {
		id := jobOfLease[summary.LeaseID]
		byJob[id] = append(byJob[id], summary)
	}
	return byJob, nil
}

// Markdown returns the text of a summary.
func (r *Reader) Markdown(ctx context.Context, summary store.Summary) (string, error) {
	return summary.Markdown(ctx, r.db)
}
