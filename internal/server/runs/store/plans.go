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

// PlanStamp tells which state of its plan a run has, without reading that.
type PlanStamp struct {
	// Revision is new with every transaction that may have changed the plan. It is random, so that a plan in memory
	// whose transaction was rolled back matches no later one.
	Revision string
	// Version counts the transactions that have stored parts. It is 0 for a plan that is stored whole.
	Version int64
	// Size is the planner's.
	Size int
}

// Plan is what a run's planner is resumed from, apart from its parts.
type Plan struct {
	// BundleDigest names the text of the workflow and of those that it calls.
	BundleDigest string
	// Policy is the text of baton.yml.
	Policy string
	// State is a head. From an earlier release it is whole, and may then lack the successes of jobs that led to no
	// other decision. The jobs' own rows have them.
	State *plan.Run
}

// maxWholePlan bounds a plan from a release that had no budget. Reading one takes several times its size in memory.
const maxWholePlan = plan.Budget

// PlanOf returns a run's plan. A run that could not start has none.
func PlanOf(ctx context.Context, q database.Querier, runID int64) (Plan, error) {
	fields := func(p *Plan) []any { return []any{&p.BundleDigest, &p.Policy, database.JSON(&p.State)} }
	found, err := database.Rows(ctx, q, fields,
		`SELECT bundle, policy, CASE WHEN octet_length(state) <= $2 THEN state END FROM plans WHERE run_id = $1`,
		runID, maxWholePlan)
	switch {
	case err != nil:
		return Plan{}, fmt.Errorf("read the plan of run %d: %w", runID, err)
	case len(found) == 0:
		return Plan{}, usererr.Conflict.Errorf(
			"run %d could not start, so it has nothing to run again; mend its workflow, and start a new one", runID)
	case found[0].State == nil || found[0].State.Root == nil:
		return Plan{}, fmt.Errorf("the plan of run %d is empty, or is over the budget of %d MiB", runID, maxWholePlan>>20)
	default:
		return found[0], nil
	}
}

// PlanParts returns the parts of a run's plan that have changed since a version. With 0, that is all of them.
func PlanParts(ctx context.Context, q database.Querier, runID, since int64) plan.Parts {
	fields := func(p *plan.Part) []any { return []any{&p.Key, &p.JSON} }
	return func(apply func(plan.Part) error) error {
		if since == 0 {
			return database.Each(ctx, q, fields, apply, `SELECT key, part FROM plan_parts WHERE run_id = $1 ORDER BY key`, runID)
		}
		// Sorting by an expression keeps the database from walking all of the run's keys in their order.
		const query = `SELECT key, part FROM plan_parts WHERE run_id = $1 AND version > $2 ORDER BY key || ''`
		return database.Each(ctx, q, fields, apply, query, runID, since)
	}
}

// ReplacePlan gives a run a plan that has no parts yet.
func ReplacePlan(tx *database.Tx, runID int64, p Plan) {
	tx.Exec(`DELETE FROM plan_parts WHERE run_id = $1`, runID)
	tx.Exec(`
		INSERT INTO plans (run_id, bundle, policy, state) VALUES ($1, $2, $3, $4)
		ON CONFLICT (run_id) DO UPDATE SET bundle = excluded.bundle, policy = excluded.policy, state = excluded.state`,
		runID, p.BundleDigest, p.Policy, database.JSON(p.State))
}

// SavePlanPart stores a part as of a version of its plan.
func SavePlanPart(tx *database.Tx, runID, version int64, part plan.Part) {
	tx.Exec(`
		INSERT INTO plan_parts (run_id, key, version, part) VALUES ($1, $2, $3, $4)
		ON CONFLICT (run_id, key) DO UPDATE SET version = excluded.version, part = excluded.part`,
		runID, part.Key, version, part.JSON)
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

// BundleSize returns the bytes of the text of a run's workflows.
func BundleSize(ctx context.Context, q database.Querier, runID int64) (int, error) {
	const query = `SELECT octet_length(bundles.bundle) FROM plans JOIN bundles ON digest = plans.bundle WHERE run_id = $1`
	return database.Value[int](ctx, q, query, runID)
}

// BundleOfRun returns the text of a run's workflows.
func BundleOfRun(ctx context.Context, q database.Querier, runID int64) (project.Bundle, error) {
	digest, err := database.Value[string](ctx, q, `SELECT bundle FROM plans WHERE run_id = $1`, runID)
	if err != nil {
		return project.Bundle{}, fmt.Errorf("find the workflow of run %d: %w", runID, err)
	}
	return BundleByDigest(ctx, q, digest)
}

// BundleByDigest returns what KeepBundle has stored.
func BundleByDigest(ctx context.Context, q database.Querier, digest string) (project.Bundle, error) {
	fields := func(b *project.Bundle) []any { return []any{database.JSON(b)} }
	found, err := database.Rows(ctx, q, fields, `SELECT bundle FROM bundles WHERE digest = $1`, digest)
	return database.First(found, err, fmt.Errorf("the stored workflow %.12s is missing", digest))
}
