package store

import (
	"baton/internal/engine/diagnose"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"baton/internal/storage/database"
	"context"
	"fmt"
	"slices"
)

// attemptKey names one attempt of a run.
type attemptKey struct {
	run     int64
	attempt int
}

// try is an outcome with the place of its job.
type try struct {
	outcome diagnose.Outcome
	attempt int
	leg     string
	needs   []string
}

func (t *try) fields() []any {
	o := &t.outcome
	facts := struct {
		Name  *string   `json:"name"`
		Needs *[]string `json:"needs"`
	}{&o.Job, &t.needs}
	return []any{
		&o.Run, &t.attempt, &t.leg, &o.Workflow, database.JSON(&facts), &o.Ref, &o.Commit,
		&o.Runner, &o.Cause, &o.Inferred, database.JSON(&o.Tests),
	}
}

// OutcomesAround returns how each try of some legs ended, in the runs of the same workflow up to a distance before and after.
func (r Run) OutcomesAround(ctx context.Context, q database.Querier, distance int64, legs []string) ([]diagnose.Outcome, error) {
	var filter database.Filter
	filter.Add("runs.workflow_id = ?", r.WorkflowID)
	filter.Add("runs.number >= ?", r.Number-distance)
	filter.Add("runs.number <= ?", r.Number+distance)
	filter.AddOneOf("jobs.leg", legs)
	return readOutcomes(ctx, q, filter)
}

// RecentOutcomes returns how each try ended in a period of one repository. It looks at no more than its newest maxRuns runs.
func RecentOutcomes(ctx context.Context, q database.Querier, period Period, maxRuns int) ([]diagnose.Outcome, error) {
	const selectTooOld = `SELECT id FROM runs WHERE repository_id = $1 ORDER BY id DESC LIMIT 1 OFFSET $2`
	tooOld, err := database.Value[int64](ctx, q, selectTooOld, period.RepositoryID, maxRuns)
	if err != nil {
		return nil, fmt.Errorf("find the newest runs of repository %d: %w", period.RepositoryID, err)
	}

	var filter database.Filter
	filter.Add("runs.repository_id = ?", period.RepositoryID)
	filter.Add("runs.id > ?", tooOld)
	filter.Add("runs.updated_at >= ?", period.Since)
	return readOutcomes(ctx, q, filter)
}

// readOutcomes returns how each try ended, of the jobs that a filter on runs and jobs lets through.
func readOutcomes(ctx context.Context, q database.Querier, filter database.Filter) ([]diagnose.Outcome, error) {
	tries, err := database.Rows(ctx, q, (*try).fields, `
		SELECT runs.id, jobs.run_attempt, leg, path, facts, ref, commit_id, runner_name, cause, inferred, failed_tests
		FROM runs JOIN jobs ON jobs.run_id = runs.id JOIN leases ON leases.job_id = jobs.id
		WHERE ended_at IS NOT NULL AND `+filter.Where()+` ORDER BY runs.id, leases.id`, filter.Args...)
	if err != nil {
		return nil, fmt.Errorf("read how jobs have ended: %w", err)
	}
	var unsuccessful map[attemptKey][]report.Job
	if slices.ContainsFunc(tries, try.failedWithNeeds) {
		unsuccessful, err = unsuccessfulJobs(ctx, q, filter)
		if err != nil {
			return nil, err
		}
	}
	outcomes := make([]diagnose.Outcome, len(tries))
	for i, t := range tries {
		outcomes[i] = t.outcome
		if t.failedWithNeeds() {
			others := unsuccessful[attemptKey{t.outcome.Run, t.attempt}]
			outcomes[i].AfterFailure = diagnose.RanAfterFailure(others, report.Job{Key: t.leg, Needs: t.needs})
		}
	}
	return outcomes, nil
}

func (t try) failedWithNeeds() bool {
	return t.outcome.Cause == result.CauseCode && len(t.needs) > 0
}

// unsuccessfulJobs returns the jobs that did not succeed in the runs where a job that the filter lets through has failed.
// Each has only what tells who needs whom, and how it ended.
func unsuccessfulJobs(ctx context.Context, q database.Querier, filter database.Filter) (map[attemptKey][]report.Job, error) {
	type row struct {
		key   attemptKey
		job   report.Job
		facts Facts
		cause result.Cause
	}
	fields := func(r *row) []any {
		return []any{&r.key.run, &r.key.attempt, &r.job.Key, database.JSON(&r.facts), &r.job.Conclusion, &r.cause}
	}
	rows, err := database.Rows(ctx, q, fields, `
		SELECT run_id, run_attempt, leg, facts, conclusion, fault_cause FROM jobs
		WHERE conclusion <> 'success' AND run_id IN (
			SELECT runs.id FROM runs JOIN jobs ON jobs.run_id = runs.id
			WHERE jobs.fault_cause <> '' AND `+filter.Where()+`)`, filter.Args...)
	if err != nil {
		return nil, fmt.Errorf("read the jobs that did not succeed: %w", err)
	}
	byAttempt := map[attemptKey][]report.Job{}
	for _, r := range rows {
		r.job.Needs = r.facts.Needs
		r.job.Tolerated = r.facts.Tolerated
		if r.cause != "" {
			r.job.Fault = &result.Fault{Cause: r.cause}
		}
		byAttempt[r.key] = append(byAttempt[r.key], r.job)
	}
	return byAttempt, nil
}
