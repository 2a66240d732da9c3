package scheduler

import (
	"baton/internal/base/logs"
	"baton/internal/base/usererr"
	"baton/internal/engine/plan"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"baton/internal/workflow"
	"context"
	"errors"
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
	err := s.rerun(ctx, request)
	if found, isTrouble := errors.AsType[*trouble](err); isTrouble && found.runID == request.RunID {
		s.log.Error("a run cannot begin again", "run", request.RunID, "error", found.err)
		return usererr.Conflict.Errorf("%v", found.fault())
	}
	return err
}

func (s *Scheduler) rerun(ctx context.Context, request Rerun) error {
	seen, err := store.RunByID(ctx, s.db, request.RunID)
	if err != nil {
		return err
	}
	// The plan of an attempt that has ended stays as it is, and so can be read before the transaction.
	var last *lastPlan
	var unreadable error
	if seen.Status == store.Completed {
		last, unreadable = s.readLastPlan(ctx, request)
	}

	return s.change(ctx, func(c *change) error {
		earlier, err := store.RunByID(ctx, c.tx, request.RunID)
		if err != nil {
			return err
		}
		if request.Guard != nil && !request.Guard(c.tx) {
			return nil
		}
		if seen.Status != store.Completed || earlier.Attempt != seen.Attempt {
			return usererr.Conflict.Errorf("run %d has not ended; wait for it, or cancel it", earlier.ID)
		}
		if earlier.Attempt >= maxAttempts {
			return usererr.Conflict.Errorf("a run may have %d attempts", maxAttempts)
		}
		if unreadable != nil {
			return unreadable
		}

		c.markBegun(earlier.ID)
		row := c.nextAttempt(earlier, request.Actor)
		live, err := c.planAttempt(row, last, request)
		if err != nil {
			return err
		}
		earlier.KeepAttempt(c.tx)
		if request.Wanted == nil {
			store.ForgetPins(c.tx, row.ID)
		}
		return c.carryOver(earlier, c.begin(row, live))
	})
}

// lastPlan is what a new attempt needs of the one before.
type lastPlan struct {
	// If every job is to run again from the request's own workflow, state may be only a head, and bundle is nil.
	state  *plan.Run
	bundle *bundle
}

// readLastPlan reads no more than the request needs, so that a run whose plan is damaged can still be repeated whole.
func (s *Scheduler) readLastPlan(ctx context.Context, request Rerun) (*lastPlan, error) {
	var last lastPlan
	err := s.readInTurn(ctx, s.showing, request.RunID, func(store.Run) error {
		stored, err := store.PlanOf(ctx, s.db, request.RunID)
		if err != nil {
			return err
		}
		last.state = stored.State
		if request.Wanted == nil && request.Definition.Workflow != nil {
			return nil
		}
		planner, itsBundle, err := s.restore(ctx, s.db, request.RunID, stored)
		if err != nil {
			return err
		}
		last = lastPlan{state: planner.State(), bundle: itsBundle}
		return nil
	})
	if err != nil && usererr.KindOf(err) != usererr.Conflict && !database.IsOutage(err) {
		const message = "the plan of run %d cannot be read; re-run all of its jobs, or start a new run: %.200s"
		return nil, usererr.Conflict.Errorf(message, request.RunID, logs.OneLine(err.Error()))
	}
	return &last, err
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
	row.Plan = store.PlanStamp{}
	c.approve(&row, actor)
	return row
}

// planAttempt makes the plan of a new attempt from the stored plan of the last one.
func (c *change) planAttempt(row store.Run, last *lastPlan, request Rerun) (*livePlan, error) {
	state := last.state.Clone() // The change may be made again.
	state.Github.SetString("run_attempt", strconv.Itoa(row.Attempt))
	state.Github.SetString("triggering_actor", row.TriggeringActor)
	var err error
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
	itsBundle := last.bundle
	if request.Definition.Workflow != nil {
		itsBundle, err = c.keepBundle(request.Definition)
		if err != nil {
			return nil, err
		}
	}
	planner, err := replan(itsBundle.workflow, state, request)
	if err != nil {
		return nil, err
	}
	return &livePlan{planner: planner, bundle: itsBundle, policyText: request.Definition.Policy, policy: rules}, nil
}

// replan returns a planner that runs the wanted legs again. A run that never began starts afresh, as one of all legs does.
func replan(w *workflow.Workflow, state *plan.Run, request Rerun) (*plan.Planner, error) {
	if request.Wanted != nil && state.Root.Status != plan.Completed && state.Root.Jobs != nil {
		return nil, usererr.Conflict.Errorf("run %d was set aside, so only all of its jobs can be run again", request.RunID)
	}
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
	for place := range r.live.planner.Legs() {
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
	text, err := store.BundleOfRun(ctx, s.db, runID)
	return err == nil && len(text.Unavailable) > 0 // Rerun reports a plan that cannot be read.
}
