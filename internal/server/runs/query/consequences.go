package query

import (
	"baton/internal/engine/diagnose"
	"baton/internal/engine/plan"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"baton/internal/server/runs/store"
	"context"
	"fmt"
	"slices"
)

// addReliance tells each job that failed after one of its needs how its workflow shows it to rely on that need.
// Most runs have no such job, and their plans are not read.
func (r *Reader) addReliance(ctx context.Context, run Run) error {
	var planner *plan.Planner
	for i, job := range run.Jobs {
		if job.Fault == nil || !diagnose.RanAfterFailure(run.Jobs, job) {
			continue
		}
		if planner == nil {
			var err error
			planner, err = r.plans.ReadPlan(ctx, run.ID)
			if err != nil {
				return fmt.Errorf("read the plan of run %d: %w", run.ID, err)
			}
		}
		run.Jobs[i].Reliance = planner.Reliance(job.Key, job.Fault)
	}
	return nil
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
	if job.Fault == nil || len(job.Needs) == 0 || job.Fault.Cause == result.CauseCancelled {
		return Run{Run: attempt}, nil
	}
	run, err := r.Describe(ctx, attempt)
	if err != nil {
		return Run{}, fmt.Errorf("read the jobs around '%s': %w", job.Name, err)
	}
	return run, nil
}
