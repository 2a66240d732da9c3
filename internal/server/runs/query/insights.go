package query

import (
	"baton/internal/engine/matching"
	"baton/internal/engine/result"
	"baton/internal/storage/database"
	"cmp"
	"context"
	"time"
)

// Day sums up the runs that ended, and the jobs that started, on one day in UTC.
type Day struct {
	Date           time.Time
	Passed, Failed int
	// Duration and Queued are means: of those runs, and of a job's wait for a runner.
	Duration, Queued time.Duration
}

// Loss is what the tries that ended for one cause had used.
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

// Reckon returns the insights of a repository or, with 0, of all.
func Reckon(ctx context.Context, q database.Querier, repository int64, days int, now time.Time) (Insights, error) {
	const day = 24 * time.Hour
	since := database.At(now.Truncate(day).Add(-time.Duration(days-1) * day))
	type sum struct {
		day, passed, failed, tries int
		milliseconds               float64
		cause                      result.Cause
		share                      matching.Share
	}
	runs, runsErr := database.Rows(ctx, q, func(s *sum) []any {
		return []any{&s.day, &s.passed, &s.failed, &s.milliseconds}
	}, `
		SELECT (updated_at - $1) / 86400000, COUNT(*) FILTER (WHERE conclusion = 'success'), COUNT(*) FILTER (WHERE conclusion = 'failure'), AVG(updated_at - started_at)
		FROM runs WHERE status = 'completed' AND conclusion IN ('success', 'failure') AND updated_at >= $1 AND $2 IN (0, repository_id) GROUP BY 1`, since, repository)
	waits, waitsErr := database.Rows(ctx, q, func(s *sum) []any { return []any{&s.day, &s.milliseconds} }, `
		SELECT (started_at - $1) / 86400000, AVG(started_at - queued_at) FROM leases JOIN jobs ON jobs.id = job_id
		WHERE started_at >= $1 AND started_at >= queued_at AND $2 IN (0, repository_id) GROUP BY 1`, since, repository)
	losses, err := database.Rows(ctx, q, func(s *sum) []any {
		return []any{&s.cause, database.JSON(&s.share), &s.tries, &s.milliseconds}
	}, `
		SELECT cause, share, COUNT(*), SUM(ended_at - started_at) FROM leases
		WHERE started_at >= $1 AND ended_at IS NOT NULL AND cause NOT IN ('', 'cancelled') AND $2 IN (0, repository_id) GROUP BY cause, share ORDER BY cause`, since, repository)

	insights := Insights{Days: make([]Day, days)}
	for i := range insights.Days {
		insights.Days[i].Date = since.Add(time.Duration(i) * day)
	}
	for _, s := range runs {
		d := &insights.Days[min(s.day, days-1)]
		d.Passed = s.passed
		d.Failed = s.failed
		d.Duration = time.Duration(s.milliseconds) * time.Millisecond
	}
	for _, s := range waits {
		insights.Days[min(s.day, days-1)].Queued = time.Duration(s.milliseconds) * time.Millisecond
	}
	for i, s := range losses {
		if i == 0 || s.cause != losses[i-1].cause {
			insights.Losses = append(insights.Losses, Loss{Cause: s.cause})
		}
		l := &insights.Losses[len(insights.Losses)-1]
		hours := s.milliseconds / float64(time.Hour.Milliseconds())
		l.Tries = l.Tries + s.tries
		l.MachineHours = l.MachineHours + hours
		l.AcceleratorHours = l.AcceleratorHours + hours*float64(s.share.GPUs+s.share.TPUs)
	}
	return insights, cmp.Or(runsErr, waitsErr, err)
}
