package store

import (
	"baton/internal/base/usererr"
	"baton/internal/engine/result"
	"baton/internal/server/repos"
	"baton/internal/storage/database"
	"context"
	"fmt"
	"time"
)

// RunFilter chooses runs. A field that is left empty lets all through.
type RunFilter struct {
	RepositoryID, WorkflowID int64
	// PublicOnly keeps the runs of the repositories that show something to those who have not signed in.
	PublicOnly bool
	// BeforeID keeps the runs that are older than the one with that id.
	BeforeID int64

	Actor, Branch, Event, HeadSHA string
	// Status is a status, a conclusion or "action_required", as in GitHub's parameter of that name.
	Status string
	// Cause keeps the runs whose latest attempt has a job that ended for that cause.
	Cause result.Cause
	// CreatedFrom is part of the period in which the run was created, and CreatedBefore is not.
	CreatedFrom, CreatedBefore *time.Time
}

func (f RunFilter) conditions() database.Filter {
	var conditions database.Filter
	addID := func(condition string, id int64) {
		if id != 0 {
			conditions.Add(condition, id)
		}
	}
	addText := func(condition, text string) {
		if text != "" {
			conditions.Add(condition, text)
		}
	}

	addID("repository_id = ?", f.RepositoryID)
	addID("workflow_id = ?", f.WorkflowID)
	addID("id < ?", f.BeforeID)
	addText("lower(actor) = lower(?)", f.Actor)
	addText("branch = ?", f.Branch)
	addText("event = ?", f.Event)
	addText("commit_id = ?", f.HeadSHA)
	addText("(? IN (status, conclusion) OR ? = 'action_required' AND unapproved AND status = 'waiting')", f.Status)
	// The first half can use the index of causes. The second leaves out the causes of earlier attempts.
	addText(`id IN (SELECT run_id FROM jobs WHERE fault_cause <> '' AND fault_cause = ?)
		AND EXISTS (SELECT 1 FROM jobs WHERE run_id = runs.id AND run_attempt = attempt AND fault_cause = ?)`, string(f.Cause))
	if f.PublicOnly {
		conditions.Add("repository_id IN (SELECT id FROM repositories WHERE public <> ?)", repos.PublicNothing)
	}
	if f.CreatedFrom != nil {
		conditions.Add("created_at >= ?", database.At(*f.CreatedFrom))
	}
	if f.CreatedBefore != nil {
		conditions.Add("created_at < ?", database.At(*f.CreatedBefore))
	}
	return conditions
}

// SearchRuns returns a page of the runs that a filter lets through, the newest first.
func SearchRuns(ctx context.Context, q database.Querier, filter RunFilter, page database.Page) ([]Run, error) {
	conditions := filter.conditions()
	return selectRuns(ctx, q, conditions.Where()+` ORDER BY id DESC`+page.Clause(), conditions.Args...)
}

// CountMatchingRuns counts the runs that a filter lets through.
func CountMatchingRuns(ctx context.Context, q database.Querier, filter RunFilter) (int, error) {
	conditions := filter.conditions()
	return database.Value[int](ctx, q, `SELECT COUNT(*) FROM runs WHERE `+conditions.Where(), conditions.Args...)
}

// LastRunsWithChecks returns the id of the last run of each workflow and event that has checks on a commit.
func LastRunsWithChecks(ctx context.Context, q database.Querier, repositoryID int64, commit string) ([]int64, error) {
	return database.Column[int64](ctx, q, `
		SELECT MAX(id) FROM runs
		WHERE commit_id = $1 AND repository_id = $2 AND EXISTS (SELECT 1 FROM checks WHERE run_id = runs.id)
		GROUP BY workflow_id, event`, commit, repositoryID)
}

// FailureCauses returns the causes for which the attempt's jobs have failed, in alphabetical order.
func (r Run) FailureCauses(ctx context.Context, q database.Querier) ([]result.Cause, error) {
	var failures []string
	for _, cause := range result.Causes() {
		if cause != result.CauseCancelled {
			failures = append(failures, string(cause))
		}
	}
	// These conditions fit the index of causes, so the jobs that have not failed cost nothing.
	var filter database.Filter
	filter.AddOneOf("fault_cause", failures)
	filter.Add("run_id = ?", r.ID)
	filter.Add("run_attempt + 0 = ?", r.Attempt)
	query := `SELECT DISTINCT fault_cause FROM jobs WHERE fault_cause <> '' AND ` + filter.Where() + ` ORDER BY fault_cause`
	return database.Column[result.Cause](ctx, q, query, filter.Args...)
}

// HasLeg reports whether the attempt has a job for a leg.
func (r Run) HasLeg(ctx context.Context, q database.Querier, leg string) (bool, error) {
	const query = `SELECT TRUE FROM jobs WHERE run_id = $1 AND run_attempt = $2 AND leg = $3 LIMIT 1`
	return database.Value[bool](ctx, q, query, r.ID, r.Attempt, leg)
}

// JobFilter chooses jobs of one run.
type JobFilter struct {
	RunID   int64
	Attempt int
	// WithEarlier adds the jobs of the attempts before Attempt.
	WithEarlier bool
}

func (f JobFilter) condition() string {
	if f.WithEarlier {
		return `run_id = $1 AND run_attempt <= $2`
	}
	return `run_id = $1 AND run_attempt = $2`
}

// SearchJobs returns a page of the jobs that a filter lets through, by attempt and then in the order of the files.
func SearchJobs(ctx context.Context, q database.Querier, filter JobFilter, page database.Page) ([]Job, error) {
	return selectJobs(ctx, q, filter.condition()+` ORDER BY run_attempt, position`+page.Clause(), filter.RunID, filter.Attempt)
}

// SearchJobIDs is SearchJobs for only the ids.
func SearchJobIDs(ctx context.Context, q database.Querier, filter JobFilter, page database.Page) ([]int64, error) {
	query := `SELECT id FROM jobs WHERE ` + filter.condition() + ` ORDER BY run_attempt, position` + page.Clause()
	return database.Column[int64](ctx, q, query, filter.RunID, filter.Attempt)
}

// CountMatchingJobs counts the jobs that a filter lets through.
func CountMatchingJobs(ctx context.Context, q database.Querier, filter JobFilter) (int, error) {
	return database.Value[int](ctx, q, `SELECT COUNT(*) FROM jobs WHERE `+filter.condition(), filter.RunID, filter.Attempt)
}

// LeaseIsLive reports whether a lease exists and has not ended.
func LeaseIsLive(ctx context.Context, q database.Querier, id int64) (bool, error) {
	return database.Value[bool](ctx, q, `SELECT ended_at IS NULL FROM leases WHERE id = $1`, id)
}

// LeaseOfJobKey returns the lease that a job's token names, without its result.
func LeaseOfJobKey(ctx context.Context, q database.Querier, jobKey string) (Lease, error) {
	found, err := selectLeases(ctx, q, `id = $1`, LeaseOfKey(jobKey))
	return database.First(found, err, usererr.Unauthenticated.Errorf("this needs the token of a running job"))
}

// ReadStanding returns the runner that has a name or an id, with what it is doing.
func ReadStanding(ctx context.Context, q database.Querier, nameOrID string, now time.Time) (Standing, error) {
	runner, err := RunnerCalled(ctx, q, nameOrID)
	if err != nil {
		return Standing{}, err
	}
	held, err := runner.LiveLeases(ctx, q)
	if err != nil {
		return Standing{}, fmt.Errorf("read the leases of the runner %s: %w", runner.Name, err)
	}
	return runner.Standing(held, now), nil
}
