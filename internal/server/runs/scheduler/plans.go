package scheduler

import (
	"baton/internal/engine/plan"
	"baton/internal/engine/policy"
	"baton/internal/engine/result"
	"baton/internal/server/runs/store"
	"baton/internal/source/project"
	"baton/internal/storage/database"
	"baton/internal/workflow"
	"context"
	"fmt"

	lru "github.com/hashicorp/golang-lru/v2"
)

// How many planners and parsed workflows stay in memory.
const (
	cachedPlans   = 256
	cachedBundles = 128
)

// bundle is the stored text of a workflow, with its parsed form.
type bundle struct {
	digest   string
	text     project.Bundle
	workflow *workflow.Workflow
}

// livePlan is a run's planner as of one revision of the run.
type livePlan struct {
	revision string
	planner  *plan.Planner
	bundle   *bundle
	policy   policy.Policy
}

// planCache spares each change the parsing of its run's workflow and state. Live plans are used only within a transaction.
type planCache struct {
	live    *lru.Cache[int64, *livePlan]
	bundles *lru.Cache[string, *bundle]
}

func newPlanCache() planCache {
	// These fail only for a size below 1.
	live, _ := lru.New[int64, *livePlan](cachedPlans)
	bundles, _ := lru.New[string, *bundle](cachedBundles)
	return planCache{live: live, bundles: bundles}
}

// keep remembers a plan as that of the run's present revision.
func (p planCache) keep(run store.Run, live *livePlan) {
	live.revision = run.Revision
	p.live.Add(run.ID, live)
}

func (p planCache) forget(runID int64) { p.live.Remove(runID) }

// current returns the plan of a run that has not ended.
func (p planCache) current(ctx context.Context, tx *database.Tx, run store.Run) (*livePlan, error) {
	if cached, ok := p.live.Get(run.ID); ok && cached.revision == run.Revision {
		return cached, nil
	}

	stored, itsBundle, err := p.read(ctx, tx, run.ID)
	if err != nil {
		return nil, err
	}
	rules, err := policy.Parse(policy.File, stored.Policy)
	if err != nil {
		return nil, err
	}
	planner, err := plan.Resume(itsBundle.workflow, stored.State)
	if err != nil {
		return nil, err
	}
	if err := catchUp(ctx, tx, run, planner); err != nil {
		return nil, fmt.Errorf("repeat the successes of its jobs: %w", err)
	}

	live := &livePlan{planner: planner, bundle: itsBundle, policy: rules}
	p.keep(run, live)
	return live, nil
}

// catchUp gives a planner the successes that led to no other decision. Its state is not stored for those,
// since that would make the cost of a matrix the square of its size.
func catchUp(ctx context.Context, tx *database.Tx, run store.Run, planner *plan.Planner) error {
	passed, err := run.PassedJobs(ctx, tx)
	if err != nil {
		return err
	}
	behind := false
	for _, job := range passed {
		if planner.Place(job.Leg).Leg.Status == plan.Completed {
			continue
		}
		leases, err := job.Leases(ctx, tx)
		if err != nil {
			return err
		}
		planner.Finish(job.Leg, result.Job{Conclusion: result.Success, Outputs: leases[len(leases)-1].Result.Outputs})
		behind = true
	}
	if behind {
		planner.Advance() // Its decisions were applied at the time.
	}
	return nil
}

// read returns a run's plan as it is stored, with its workflow.
func (p planCache) read(ctx context.Context, q database.Querier, runID int64) (store.Plan, *bundle, error) {
	stored, err := store.PlanOf(ctx, q, runID)
	if err != nil {
		return store.Plan{}, nil, err
	}
	if cached, ok := p.bundles.Get(stored.BundleDigest); ok {
		return stored, cached, nil
	}

	text, err := store.BundleByDigest(ctx, q, stored.BundleDigest)
	if err != nil {
		return store.Plan{}, nil, err
	}
	parsed, err := text.Load()
	if err != nil {
		return store.Plan{}, nil, err
	}
	loaded := &bundle{digest: stored.BundleDigest, text: text, workflow: parsed}
	p.bundles.Add(loaded.digest, loaded)
	return stored, loaded, nil
}

// keepBundle stores the workflow of a definition.
func (p planCache) keepBundle(tx *database.Tx, definition Definition) (*bundle, error) {
	digest, err := store.KeepBundle(tx, definition.Bundle)
	if err != nil {
		return nil, err
	}
	fresh := &bundle{digest: digest, text: definition.Bundle, workflow: definition.Workflow}
	if known, found, _ := p.bundles.PeekOrAdd(digest, fresh); found {
		return known, nil
	}
	return fresh, nil
}

// ReadPlan returns a planner of a run, for showing. Where it differs from the run's jobs, they are newer.
func (s *Scheduler) ReadPlan(ctx context.Context, runID int64) (*plan.Planner, error) {
	stored, itsBundle, err := s.plans.read(ctx, s.db, runID)
	if err != nil {
		return nil, err
	}
	return plan.Resume(itsBundle.workflow, stored.State)
}
