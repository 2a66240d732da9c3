package scheduler

import (
	"baton/internal/base/usererr"
	"baton/internal/engine/plan"
	"baton/internal/server/runs/store"
	"baton/internal/workflow"
	"context"
	"strconv"
)

// maxAttempts is the first run and GitHub's 50 re-runs.
const maxAttempts = 51

// Rerun asks for a new attempt of a run that has ended.
type Rerun struct {
	RunID int64
	Actor string
	// Definition may lack its Workflow, unless everything is to run again. The run then keeps its own.
	Definition Definition
	// Wanted picks the legs that run again, with those that need them. Nil picks all.
	Wanted func(*plan.Leg) bool
	// Debug turns ACTIONS_STEP_DEBUG on.
	Debug bool
	// Guard may be nil.
	Guard Guard
}

// Rerun starts the attempt, with today's variables. Asking for one also approves a fork's run.
func (s *Scheduler) Rerun(ctx context.Context, request Rerun) error {
	return s.change(ctx, func(c *change) error {
		earlier, err := store.RunByID(ctx, c.tx, request.RunID)
		if err != nil {
			return err
		}
		if request.Guard != nil && !request.Guard(c.tx) {
			return nil
		}
		if earlier.Status != store.Completed {
			return usererr.Conflict.Errorf("run %d has not ended; wait for it, or cancel it", earlier.ID)
		}
		if earlier.Attempt >= maxAttempts {
			return usererr.Conflict.Errorf("a run may have %d attempts", maxAttempts)
		}

		row := c.nextAttempt(earlier, request.Actor)
		live, err := c.planAttempt(row, request)
		if err != nil {
			return err
		}
		earlier.KeepAttempt(c.tx)
		store.RedefinePlan(c.tx, row.ID, live.bundle.digest, request.Definition.Policy)
		if request.Wanted == nil {
			store.ForgetPins(c.tx, row.ID)
		}
		r := c.adopt(row, live)
		r.replanned = true
		return c.carryOver(earlier, r)
	})
}

// nextAttempt returns the row of the attempt that follows one.
func (c *change) nextAttempt(earlier store.Run, actor string) store.Run {
	row := earlier
	row.Attempt++
	row.TriggeringActor = actor
	row.Started = c.now
	row.Status = store.Queued
	row.Conclusion = ""
	row.CancelledBy = ""
	row.Halted = false
	row.Begun = false
	row.Notices = nil
	c.approve(&row, actor)
	return row
}

// planAttempt makes the plan of a new attempt from the stored plan of the last one.
func (c *change) planAttempt(row store.Run, request Rerun) (*livePlan, error) {
	stored, itsBundle, err := c.s.plans.read(c.ctx, c.tx, row.ID)
	if err != nil {
		return nil, err
	}
	state := stored.State
	state.Github.SetString("run_attempt", strconv.Itoa(row.Attempt))
	state.Github.SetString("triggering_actor", row.TriggeringActor)
	state.Vars, err = c.variablesOf(row.Repository)
	if err != nil {
		return nil, err
	}
	if request.Debug {
		state.Vars.SetString("ACTIONS_STEP_DEBUG", "true")
	}

	rules, err := request.Definition.rules()
	if err != nil {
		return nil, usererr.Invalid.Errorf("%v", err)
	}
	if request.Definition.Workflow != nil {
		itsBundle, err = c.s.plans.keepBundle(c.tx, request.Definition)
		if err != nil {
			return nil, err
		}
	}
	planner, err := replan(itsBundle.workflow, state, request)
	if err != nil {
		return nil, err
	}
	return &livePlan{planner: planner, bundle: itsBundle, policy: rules}, nil
}

// replan returns a planner that runs the wanted legs again. A run that never began starts afresh, as one of all legs does.
func replan(w *workflow.Workflow, state *plan.Run, request Rerun) (*plan.Planner, error) {
	if request.Wanted == nil || state.Root.Status != plan.Completed {
		planner, err := plan.New(w, plan.Request{Github: state.Github, Inputs: state.Root.Inputs, Vars: state.Vars})
		if err != nil {
			return nil, usererr.Invalid.Errorf("%v", err)
		}
		return planner, nil
	}

	planner, err := plan.Resume(w, state)
	if err != nil {
		return nil, usererr.Invalid.Errorf("%v", err)
	}
	if !planner.Reopen(request.Wanted) {
		return nil, usererr.Conflict.Errorf("run %d has no job that failed or was cancelled, or not the one named", request.RunID)
	}
	return planner, nil
}

// carryOver gives a new attempt the jobs that it does not run again.
func (c *change) carryOver(earlier store.Run, r *editedRun) error {
	kept := map[string]bool{}
	for place := range r.planner.Legs() {
		kept[place.Leg.Key] = place.Leg.Status == plan.Completed
	}
	jobs, err := earlier.Jobs(c.ctx, c.tx)
	if err != nil {
		return err
	}
	for _, job := range jobs {
		if kept[job.Leg] {
			job.CopyTo(c.tx, r.row.Attempt)
		}
	}
	return nil
}

// Incomplete reports whether a workflow that a run calls could not be fetched for it.
func (s *Scheduler) Incomplete(ctx context.Context, runID int64) bool {
	_, itsBundle, err := s.plans.read(ctx, s.db, runID)
	return err == nil && len(itsBundle.text.Unavailable) > 0 // Rerun reports a plan that cannot be read.
}
