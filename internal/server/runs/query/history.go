package query

import (
	"baton/internal/engine/diagnose"
	"baton/internal/engine/result"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"context"
	"time"
)

// How far history looks: at some runs of the workflow on either side of one, for some of its failed jobs; and for `baton flaky`, at some runs of the repository.
const (
	nearbyRuns = 50
	maxLegs    = 40
	maxRuns    = 2000
)

// recall adds history to a run's findings.
func recall(ctx context.Context, q database.Querier, run Run) error {
	var legs []string
	for _, job := range run.Jobs {
		if job.Fault != nil && job.Fault.Cause != result.CauseCancelled && job.Attempts > 0 && len(legs) < maxLegs {
			legs = append(legs, job.Key)
		}
	}
	if legs == nil {
		return nil
	}
	var filter database.Filter
	filter.Add("runs.workflow_id = ?", run.WorkflowID)
	filter.Add("runs.number >= ?", run.Number-nearbyRuns)
	filter.Add("runs.number <= ?", run.Number+nearbyRuns)
	filter.AddOneOf("jobs.leg", legs)
	outcomes, err := store.Outcomes(ctx, q, filter)
	for i, finding := range run.Findings {
		run.Findings[i].History = diagnose.Recall(finding, run.ID, outcomes)
	}
	return err
}

// Flaky looks at a repository's runs since a moment.
func Flaky(ctx context.Context, q database.Querier, repository int64, since time.Time) (diagnose.Instability, error) {
	oldest, err := database.Value[int64](ctx, q, `SELECT id FROM runs WHERE repository_id = $1 ORDER BY id DESC LIMIT 1 OFFSET $2`, repository, maxRuns)
	if err != nil {
		return diagnose.Instability{}, err
	}
	var filter database.Filter
	filter.Add("runs.repository_id = ?", repository)
	filter.Add("runs.id > ?", oldest)
	filter.Add("runs.updated_at >= ?", database.At(since))
	outcomes, err := store.Outcomes(ctx, q, filter)
	return diagnose.Unstable(outcomes), err
}
