package query

import (
	"baton/internal/engine/drive"
	"baton/internal/engine/plan"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"baton/internal/server/runs/store"
	"cmp"
	"context"
	"fmt"
	"slices"
)

// Run is one attempt of a run, with its jobs and findings. Its JSON is stable.
type Run struct {
	store.Run
	Reviews  []store.Review   `json:"reviews"`
	Findings []report.Finding `json:"findings"`
	Notices  []report.Notice  `json:"notices"`
	Jobs     []report.Job     `json:"jobs"`
}

// Report returns the run in the form of a local one.
func (r Run) Report() *report.Report {
	done := &report.Report{
		Conclusion: r.Conclusion,
		Started:    r.Started.Time,
		Findings:   r.Findings,
		Notices:    r.Notices,
		Jobs:       r.Jobs,
	}
	if r.Status == store.Completed {
		done.Ended = r.Updated.Time
	}
	return done
}

// Describe returns an attempt as users see it.
func (r *Reader) Describe(ctx context.Context, attempt store.Run) (Run, error) {
	jobs, err := r.describeJobs(ctx, attempt)
	if err != nil {
		return Run{}, err
	}
	reviews, err := attempt.Reviews(ctx, r.db)
	if err != nil {
		return Run{}, fmt.Errorf("read the reviews of run %d: %w", attempt.ID, err)
	}
	run := Run{Run: attempt, Reviews: reviews, Jobs: jobs}

	if err := r.addReliance(ctx, run); err != nil {
		return Run{}, err
	}
	run.Findings, run.Notices = drive.Explain(run.Jobs, attempt.Notices)
	if err := r.addHistory(ctx, run); err != nil {
		return Run{}, err
	}
	return run, nil
}

// describeJobs returns an attempt's jobs in the order of the files. While it goes on, they include those that are only planned.
func (r *Reader) describeJobs(ctx context.Context, attempt store.Run) ([]report.Job, error) {
	stored, err := r.Jobs(ctx, attempt)
	if err != nil {
		return nil, err
	}
	reasons := newReasons(r.db)
	jobs := make([]report.Job, len(stored))
	positions := make(map[string]string, len(stored))
	for i, job := range stored {
		jobs[i], err = describeJob(ctx, job, reasons)
		if err != nil {
			return nil, err
		}
		positions[job.Row.Leg] = job.Row.Position
	}
	if attempt.Status == store.Completed {
		return jobs, nil
	}

	planner, err := r.plans.ReadPlan(ctx, attempt.ID)
	if err != nil {
		return nil, err
	}
	for place := range planner.Legs() {
		_, isStored := positions[place.Leg.Key]
		if isStored || place.Leg.Status == plan.Completed || place.Leg.Status == plan.Active {
			continue
		}
		job := planner.Describe(place)
		job.Steps = []result.Step{}
		if attempt.Unapproved {
			const reason = "waiting for approval, since it is from a fork; 'baton runs approve %d' gives it"
			job.Reason = fmt.Sprintf(reason, attempt.ID)
		} else if place.Leg.Status == plan.Blocked {
			job.Reason, err = reasons.ofGroup(ctx, attempt.RepositoryID, place.Leg.Awaited())
			if err != nil {
				return nil, err
			}
		}
		jobs = append(jobs, job)
		positions[place.Leg.Key] = place.Position()
	}
	slices.SortStableFunc(jobs, func(a, b report.Job) int { return cmp.Compare(positions[a.Key], positions[b.Key]) })
	return jobs, nil
}
