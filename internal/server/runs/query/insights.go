package query

import (
	"baton/internal/engine/result"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"context"
	"fmt"
	"time"
)

// Day sums up the runs that ended, and the jobs that started, on one day in UTC.
type Day struct {
	Date           time.Time
	Passed, Failed int
	// Duration is the mean of those runs, and Queued is the mean wait of those jobs for a runner.
	Duration, Queued time.Duration
}

// Loss is what the tries that failed for one cause had used.
type Loss struct {
	Cause                          result.Cause
	Tries                          int
	MachineHours, AcceleratorHours float64
}

// Insights covers some days up to now.
type Insights struct {
	Days   []Day
	Losses []Loss
}

// Insights sums up the last days of a repository or, with the id 0, of all repositories.
func (r *Reader) Insights(ctx context.Context, repositoryID int64, days int, now time.Time) (Insights, error) {
	if err := r.readingHistory.Acquire(ctx, 1); err != nil {
		return Insights{}, err
	}
	defer r.readingHistory.Release(1)

	const day = 24 * time.Hour
	since := database.At(now.Truncate(day).Add(-time.Duration(days-1) * day))
	period := store.Period{RepositoryID: repositoryID, Since: since}

	runs, err := store.RunsByDay(ctx, r.db, period)
	if err != nil {
		return Insights{}, fmt.Errorf("sum up the runs: %w", err)
	}
	waits, err := store.WaitsByDay(ctx, r.db, period)
	if err != nil {
		return Insights{}, fmt.Errorf("sum up the waits for runners: %w", err)
	}
	failures, err := store.FailedTriesByCause(ctx, r.db, period)
	if err != nil {
		return Insights{}, fmt.Errorf("sum up the failed tries: %w", err)
	}

	insights := Insights{Days: make([]Day, days), Losses: lossesOf(failures)}
	for i := range insights.Days {
		insights.Days[i].Date = since.Add(time.Duration(i) * day)
	}
	for _, sum := range runs {
		d := &insights.Days[min(sum.Day, days-1)]
		d.Passed = sum.Passed
		d.Failed = sum.Failed
		d.Duration = time.Duration(sum.MeanMilliseconds) * time.Millisecond
	}
	for _, wait := range waits {
		insights.Days[min(wait.Day, days-1)].Queued = time.Duration(wait.MeanMilliseconds) * time.Millisecond
	}
	return insights, nil
}

// lossesOf adds up the sums that have the same cause. They must come in the order of their causes.
func lossesOf(failures []store.FailedTries) []Loss {
	var losses []Loss
	for i, failed := range failures {
		if i == 0 || failed.Cause != failures[i-1].Cause {
			losses = append(losses, Loss{Cause: failed.Cause})
		}
		hours := failed.Milliseconds / float64(time.Hour.Milliseconds())
		loss := &losses[len(losses)-1]
		loss.Tries += failed.Tries
		loss.MachineHours += hours
		loss.AcceleratorHours += hours * float64(failed.Share.GPUs+failed.Share.TPUs)
	}
	return losses
}
