package query

import (
	"baton/internal/engine/diagnose"
	"baton/internal/engine/result"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"context"
	"time"
)

// These bound how much history is read.
const (
	// nearbyRuns is how many runs of the same workflow, on either side of a run, its findings are compared with.
	nearbyRuns = 50
	// maxLegs is how many of a run's failed jobs, and of its findings, get a history.
	maxLegs = 40
	// maxFlakyRuns is how many of a repository's runs `baton flaky` looks at.
	maxFlakyRuns = 2000
)

// addHistory tells each of a run's findings how the same jobs have done in other runs.
func (r *Reader) addHistory(ctx context.Context, run Run) error {
	var legs []string
	for _, job := range run.Jobs {
		failedOnARunner := job.Fault != nil && job.Fault.Cause != result.CauseCancelled && job.Tries > 0
		if failedOnARunner && len(legs) < maxLegs {
			legs = append(legs, job.Key)
		}
	}
	if legs == nil {
		return nil
	}

	outcomes, err := run.OutcomesAround(ctx, r.db, nearbyRuns, legs)
	if err != nil {
		return err
	}
	for i, finding := range run.Findings[:min(len(run.Findings), maxLegs)] {
		run.Findings[i].History = diagnose.Recall(finding, run.ID, outcomes)
	}
	return nil
}

// Flaky returns the tests, jobs and runners that have been unreliable in a repository's runs since a moment.
func (r *Reader) Flaky(ctx context.Context, repositoryID int64, since time.Time) (diagnose.Instability, error) {
	if err := r.readingHistory.Acquire(ctx, 1); err != nil {
		return diagnose.Instability{}, err
	}
	defer r.readingHistory.Release(1)

	period := store.Period{RepositoryID: repositoryID, Since: database.At(since)}
	outcomes, err := store.RecentOutcomes(ctx, r.db, period, maxFlakyRuns)
	if err != nil {
		return diagnose.Instability{}, err
	}
	return diagnose.Unstable(outcomes), nil
}
