package store

import (
	"baton/internal/storage/database"
	"context"
	"encoding/base64"
	"fmt"
	"slices"
)

// KeepPass stores the sketch of one of the run's jobs as the last in a scope.
// A re-run of an old run does not replace that of a later one.
func (r Run) KeepPass(tx *database.Tx, job, scope string, sketch []byte) {
	tx.Exec(`
		INSERT INTO passes (workflow_id, job, scope, run_id, sketch) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (workflow_id, job, scope) DO UPDATE SET run_id = $4, sketch = $5 WHERE passes.run_id <= $4`,
		r.WorkflowID, job, scope, r.ID, base64.StdEncoding.EncodeToString(sketch))
}

// LastPass returns the sketch for one of the run's jobs from the first of the scopes that has one, or nil.
func (r Run) LastPass(ctx context.Context, q database.Querier, job string, scopes []string) ([]byte, error) {
	type pass struct{ scope, sketch string }
	var filter database.Filter
	filter.Add("workflow_id = ?", r.WorkflowID)
	filter.Add("job = ?", job)
	filter.AddOneOf("scope", scopes)
	found, err := database.Rows(ctx, q, func(p *pass) []any { return []any{&p.scope, &p.sketch} },
		`SELECT scope, sketch FROM passes WHERE `+filter.Where(), filter.Args...)
	if err != nil {
		return nil, fmt.Errorf("find the last pass of a job of run %d: %w", r.ID, err)
	}
	if len(found) == 0 {
		return nil, nil
	}
	best := slices.MinFunc(found, func(a, b pass) int {
		return slices.Index(scopes, a.scope) - slices.Index(scopes, b.scope)
	})
	sketch, _ := base64.StdEncoding.DecodeString(best.sketch) // The runner ignores a sketch that is damaged.
	return sketch, nil
}
