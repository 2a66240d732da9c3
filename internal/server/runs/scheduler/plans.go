package scheduler

import (
	"baton/internal/base/usererr"
	"baton/internal/engine/plan"
	"baton/internal/engine/policy"
	"baton/internal/engine/result"
	"baton/internal/server/runs/store"
	"baton/internal/source/project"
	"baton/internal/storage/database"
	"baton/internal/workflow"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
)

// bundle is a stored project.Bundle with its parsed form.
type bundle struct {
	project.Bundle
	digest   string
	workflow *workflow.Workflow
}

// livePlan is a run's planner as of one revision of the run.
type livePlan struct {
	revision string
	planner  *plan.Planner
	bundle   *bundle
	policy   policy.Policy
}

// storedPlan is a row of plans.
type storedPlan struct {
	bundle *bundle
	policy string
	state  plan.Run
}

func (s *Scheduler) keepBundle(tx *database.Tx, files project.Bundle, w *workflow.Workflow) (*bundle, error) {
	text, err := json.Marshal(files)
	b := &bundle{files, fmt.Sprintf("%x", sha256.Sum256(text)), w}
	tx.Exec(`INSERT INTO bundles (digest, bundle) VALUES ($1, $2) ON CONFLICT DO NOTHING`, b.digest, string(text))
	if known, ok, _ := s.bundles.PeekOrAdd(b.digest, b); ok {
		return known, err
	}
	return b, err
}

func (s *Scheduler) readPlan(ctx context.Context, q database.Querier, runID int64) (storedPlan, error) {
	var digest string
	found, err := database.Rows(ctx, q, func(p *storedPlan) []any {
		return []any{&digest, &p.policy, database.JSON(&p.state)}
	}, `SELECT bundle, policy, state FROM plans WHERE run_id = $1`, runID)
	stored, err := database.First(found, err, usererr.Conflict.Errorf("run %d could not start, so it has nothing to run again; mend its workflow, and start a new one", runID))
	if err != nil {
		return stored, err
	}
	stored.bundle, _ = s.bundles.Get(digest)
	if stored.bundle != nil {
		return stored, nil
	}
	bundles, err := database.Rows(ctx, q, func(b *bundle) []any {
		return []any{&b.digest, database.JSON(&b.Bundle)}
	}, `SELECT digest, bundle FROM bundles WHERE digest = $1`, digest)
	b, err := database.First(bundles, err, fmt.Errorf("the workflow of run %d is missing", runID))
	if err == nil {
		b.workflow, err = b.Load()
	}
	stored.bundle = &b
	if err == nil {
		s.bundles.Add(digest, &b)
	}
	return stored, err
}

// ReadPlan returns a planner of a run, for showing. Where it differs from the run's jobs, they are newer.
func (s *Scheduler) ReadPlan(ctx context.Context, runID int64) (*plan.Planner, error) {
	stored, err := s.readPlan(ctx, s.DB, runID)
	if err != nil {
		return nil, err
	}
	return plan.Resume(stored.bundle.workflow, &stored.state)
}

// planOf returns the planner of a run that has not ended.
func (c *change) planOf(run store.Run) (*livePlan, error) {
	if cached, ok := c.plans.Get(run.ID); ok && cached.revision == run.Revision {
		return cached, nil
	}
	stored, err := c.readPlan(c.ctx, c.tx, run.ID)
	if err != nil {
		return nil, err
	}
	p := &livePlan{revision: run.Revision, bundle: stored.bundle}
	if p.policy, err = policy.Parse(policy.File, stored.policy); err != nil {
		return nil, err
	}
	if p.planner, err = plan.Resume(p.bundle.workflow, &stored.state); err != nil {
		return nil, err
	}
	if err := c.catchUp(run, p.planner); err != nil {
		return nil, err
	}
	c.plans.Add(run.ID, p)
	return p, nil
}

// catchUp repeats the successes that led to no other decision. The state is not stored for those,
// since that would make the cost of a matrix the square of its size.
func (c *change) catchUp(run store.Run, planner *plan.Planner) error {
	jobs, err := store.Jobs(c.ctx, c.tx, `run_id = $1 AND run_attempt = $2 AND conclusion = 'success' ORDER BY completed_at, id`, run.ID, run.Attempt)
	jobs = slices.DeleteFunc(jobs, func(job store.Job) bool { return planner.Place(job.Leg).Leg.Status == plan.Completed })
	for _, job := range jobs {
		attempts, err := job.Attempts(c.ctx, c.tx)
		if err != nil {
			return err
		}
		planner.Finish(job.Leg, result.Job{Conclusion: result.Success, Outputs: attempts[len(attempts)-1].Result.Outputs})
	}
	if len(jobs) > 0 {
		planner.Advance() // whose decisions were applied at the time
	}
	return err
}
