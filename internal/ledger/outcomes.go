package ledger

import (
	"baton/internal/diagnose"
	"baton/internal/result"
	"baton/internal/store"
	"context"
)

// End closes a lease. What history needs of the result is kept apart, since that is large.
func (l Lease) End(tx *store.Tx, at store.Time, outcome result.Job) {
	fault, tests := result.Fault{}, []string{}
	if outcome.Fault != nil {
		fault = *outcome.Fault
	}
	for _, test := range fault.Tests {
		tests = append(tests, test.Name)
	}
	tx.Exec(`UPDATE leases SET ended_at = $2, result = $3, cause = $4, inferred = $5, failed_tests = $6 WHERE id = $1`,
		l.ID, at, store.JSON(outcome), fault.Cause, fault.Signature != "", store.JSON(tests))
}

// Outcomes returns how each try ended, of the jobs that a filter on runs and jobs lets through.
func Outcomes(ctx context.Context, q store.Querier, filter store.Filter) ([]diagnose.Outcome, error) {
	return store.Rows(ctx, q, func(o *diagnose.Outcome) []any {
		name := struct {
			Name *string `json:"name"`
		}{&o.Job}
		return []any{&o.Run, &o.Workflow, store.JSON(&name), &o.Ref, &o.Commit, &o.Runner, &o.Cause, &o.Inferred, store.JSON(&o.Tests)}
	}, `SELECT runs.id, path, facts, ref, commit_id, runner_name, cause, inferred, failed_tests
		FROM runs JOIN jobs ON jobs.run_id = runs.id JOIN leases ON leases.job_id = jobs.id
		WHERE ended_at IS NOT NULL AND `+filter.Where()+` ORDER BY runs.id, leases.id`, filter.Args...)
}
