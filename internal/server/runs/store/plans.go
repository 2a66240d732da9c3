package store

import (
	"baton/internal/base/usererr"
	"baton/internal/engine/plan"
	"baton/internal/source/project"
	"baton/internal/storage/database"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
)

// Plan is all that a run's planner is resumed from.
type Plan struct {
	// BundleDigest names the text of the workflow and of those that it calls.
	BundleDigest string
	// Policy is the text of baton.yml.
	Policy string
	// State may lack the successes of jobs that led to no other decision. The jobs' own rows have them.
	State *plan.Run
}

// PlanOf returns a run's plan. A run that could not start has none.
func PlanOf(ctx context.Context, q database.Querier, runID int64) (Plan, error) {
	fields := func(p *Plan) []any { return []any{&p.BundleDigest, &p.Policy, database.JSON(&p.State)} }
	found, err := database.Rows(ctx, q, fields, `SELECT bundle, policy, state FROM plans WHERE run_id = $1`, runID)
	if err != nil {
		return Plan{}, fmt.Errorf("read the plan of run %d: %w", runID, err)
	}
	if len(found) == 0 {
		return Plan{}, usererr.Conflict.Errorf(
			"run %d could not start, so it has nothing to run again; mend its workflow, and start a new one", runID)
	}
	return found[0], nil
}

// InsertPlan gives a new run its plan.
func InsertPlan(tx *database.Tx, runID int64, p Plan) {
	tx.Exec(`INSERT INTO plans (run_id, bundle, policy, state) VALUES ($1, $2, $3, $4)`,
		runID, p.BundleDigest, p.Policy, database.JSON(p.State))
}

// SavePlanState stores the state of a run's planner.
func SavePlanState(tx *database.Tx, runID int64, state *plan.Run) {
	tx.Exec(`UPDATE plans SET state = $2 WHERE run_id = $1`, runID, database.JSON(state))
}

// RedefinePlan gives a run's new attempt its workflow and its policy.
func RedefinePlan(tx *database.Tx, runID int64, bundleDigest, policy string) {
	tx.Exec(`UPDATE plans SET bundle = $2, policy = $3 WHERE run_id = $1`, runID, bundleDigest, policy)
}

// ForgetPins has a run resolve the refs of its actions afresh.
func ForgetPins(tx *database.Tx, runID int64) {
	tx.Exec(`DELETE FROM pins WHERE run_id = $1`, runID)
}

// KeepBundle stores the text of a workflow, once for all the runs that have the same, and returns its digest.
func KeepBundle(tx *database.Tx, bundle project.Bundle) (digest string, err error) {
	text, err := json.Marshal(bundle)
	if err != nil {
		return "", fmt.Errorf("encode the workflow %s: %w", bundle.Path, err)
	}
	digest = fmt.Sprintf("%x", sha256.Sum256(text))
	tx.Exec(`INSERT INTO bundles (digest, bundle) VALUES ($1, $2) ON CONFLICT DO NOTHING`, digest, string(text))
	return digest, nil
}

// BundleByDigest returns what KeepBundle has stored.
func BundleByDigest(ctx context.Context, q database.Querier, digest string) (project.Bundle, error) {
	fields := func(b *project.Bundle) []any { return []any{database.JSON(b)} }
	found, err := database.Rows(ctx, q, fields, `SELECT bundle FROM bundles WHERE digest = $1`, digest)
	return database.First(found, err, fmt.Errorf("the stored workflow %.12s is missing", digest))
}
