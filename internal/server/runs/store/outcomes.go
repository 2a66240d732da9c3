package store

import (
	"baton/internal/engine/diagnose"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"baton/internal/storage/database"
	"context"
	"fmt"
	"path"
	"slices"
)

// What one look at history reads at most. The newest runs come first.
const (
	maxOutcomes     = 50_000
	maxUnsuccessful = 20_000
	// maxTestBytes bounds the names of failed tests. Beyond it, a failure counts as one of its job as a whole.
	maxTestBytes = 8 << 20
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

// fields takes the names of the try's failed tests from a budget.
func (t *try) fields(testBytes *int) []any {
	o := &t.outcome
	facts := struct {
		Name  *string   `json:"name"`
		Needs *[]string `json:"needs"`
	}{&o.Job, &t.needs}
	tests := trimming{into: &o.Tests, then: func(size int) {
		*testBytes -= size
		if *testBytes < 0 {
			o.Tests = nil
		}
	}}
	return []any{
		&o.Run, &t.attempt, &t.leg, &o.Workflow, database.JSON(&facts), &o.Ref, &o.Commit,
		&o.Runner, &o.Cause, &o.Inferred, tests,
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
	testBytes := maxTestBytes
	fields := func(t *try) []any { return t.fields(&testBytes) }
	newest := database.Page{Limit: maxOutcomes}
	tries, err := database.Rows(ctx, q, fields, `
		SELECT runs.id, jobs.run_attempt, leg, path, facts, ref, commit_id, runner_name, cause, inferred, failed_tests
		FROM runs JOIN jobs ON jobs.run_id = runs.id JOIN leases ON leases.job_id = jobs.id
		WHERE ended_at IS NOT NULL AND `+filter.Where()+` ORDER BY runs.id DESC, leases.id DESC`+newest.Clause(), filter.Args...)
	if err != nil {
		return nil, fmt.Errorf("read how jobs have ended: %w", err)
	}
	slices.Reverse(tries)
	var unsuccessful map[attemptKey][]report.Job
	if slices.ContainsFunc(tries, try.failedWithNeeds) {
		unsuccessful, err = unsuccessfulJobs(ctx, q, filter)
		if err != nil {
			return nil, err
		}
	}
	outcomes := make([]diagnose.Outcome, len(tries))
	afterFailure := map[matrixKey]bool{}
	for i, t := range tries {
		outcomes[i] = t.outcome
		if !t.failedWithNeeds() {
			continue
		}
		key := t.matrixKey()
		if _, known := afterFailure[key]; !known {
			afterFailure[key] = diagnose.RanAfterFailure(unsuccessful[key.attempt], report.Job{Key: t.leg, Needs: t.needs})
		}
		outcomes[i].AfterFailure = afterFailure[key]
	}
	return outcomes, nil
}

// matrixKey is the same for the legs of one job in one call. They have the same needs.
type matrixKey struct {
	attempt attemptKey
	job     string
}

func (t try) matrixKey() matrixKey {
	callers, leg := path.Split(t.leg)
	return matrixKey{attempt: attemptKey{t.outcome.Run, t.attempt}, job: callers + report.PathOf(leg)}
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
		cause result.Cause
	}
	fields := func(r *row) []any {
		facts := struct {
			Needs     *[]string `json:"needs"`
			Tolerated *bool     `json:"tolerated"`
		}{&r.job.Needs, &r.job.Tolerated}
		return []any{&r.key.run, &r.key.attempt, &r.job.Key, database.JSON(&facts), &r.job.Conclusion, &r.cause}
	}
	rows, err := database.Rows(ctx, q, fields, `
		SELECT run_id, run_attempt, leg, facts, conclusion, fault_cause FROM jobs
		WHERE conclusion <> 'success' AND run_id IN (
			SELECT runs.id FROM runs JOIN jobs ON jobs.run_id = runs.id
			WHERE jobs.fault_cause <> '' AND `+filter.Where()+`)
		ORDER BY run_id DESC`+database.Page{Limit: maxUnsuccessful}.Clause(), filter.Args...)
	if err != nil {
		return nil, fmt.Errorf("read the jobs that did not succeed: %w", err)
	}
	byAttempt := map[attemptKey][]report.Job{}
	for _, r := range rows {
		if r.cause != "" {
			r.job.Fault = &result.Fault{Cause: r.cause}
		}
		byAttempt[r.key] = append(byAttempt[r.key], r.job)
	}
	return byAttempt, nil
}
