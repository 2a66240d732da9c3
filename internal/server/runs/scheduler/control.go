package scheduler

import (
	"baton/internal/base/usererr"
	"baton/internal/engine/plan"
	"baton/internal/server/identity/secrets"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"cmp"
	"context"
	"strconv"
)

// maxAttempts is GitHub's 50 re-runs and the first run.
const maxAttempts = 51

// Cancel winds a run down. With force nothing more runs, not even under always() or as a post step.
func (s *Scheduler) Cancel(ctx context.Context, runID int64, actor string, force bool) error {
	return s.change(ctx, func(c *change) error {
		if row, err := store.RunByID(ctx, c.tx, runID); err != nil || row.Status == store.Completed {
			return cmp.Or(err, usererr.Conflict.Errorf("run %d has ended", runID))
		}
		r, err := c.edit(runID)
		if err != nil {
			return err
		}
		r.CancelledBy = cmp.Or(r.CancelledBy, actor)
		r.Halted = r.Halted || force
		r.replanned = true
		r.planner.Cancel("", "by "+actor)
		if !force {
			return nil
		}
		jobs, err := store.Jobs(ctx, c.tx, `run_id = $1 AND run_attempt = $2 AND status <> 'completed'`, r.ID, r.Attempt)
		for _, job := range jobs {
			err = cmp.Or(err, c.stop(r, &job, "by "+actor))
		}
		return err
	})
}

// Rerun asks for a new attempt of a run that has ended.
type Rerun struct {
	RunID int64
	Actor string
	// Definition may lack its Workflow, unless everything is to run again. The run then keeps its own.
	Definition
	// Wanted picks the legs that run again, with those that need them. Nil is for all.
	Wanted func(*plan.Leg) bool
	// Debug turns ACTIONS_STEP_DEBUG on.
	Debug bool
	// Guard, if set, is as Start's.
	Guard func(*database.Tx) bool
}

// Rerun starts the attempt, with today's variables. To ask for one is to approve a fork's run.
func (s *Scheduler) Rerun(ctx context.Context, request Rerun) error {
	return s.change(ctx, func(c *change) error {
		earlier, err := store.RunByID(ctx, c.tx, request.RunID)
		switch {
		case err != nil || request.Guard != nil && !request.Guard(c.tx):
			return err
		case earlier.Status != store.Completed:
			return usererr.Conflict.Errorf("run %d has not ended; wait for it, or cancel it", earlier.ID)
		case earlier.Attempt >= maxAttempts:
			return usererr.Conflict.Errorf("a run may have %d attempts", maxAttempts)
		}
		row := earlier
		row.Attempt = row.Attempt + 1
		row.TriggeringActor = request.Actor
		row.Started = c.now
		row.Notices = nil
		row.Status = store.Queued
		row.Conclusion = ""
		row.CancelledBy = ""
		row.Halted = false
		row.Begun = false
		c.approve(&row, request.Actor)
		p, err := c.replanned(row, request)
		if err != nil {
			return err
		}
		c.tx.Exec(`INSERT INTO earlier_attempts (run_id, attempt, run) VALUES ($1, $2, $3)`, earlier.ID, earlier.Attempt, database.JSON(earlier))
		c.tx.Exec(`UPDATE plans SET bundle = $2, policy = $3 WHERE run_id = $1`, row.ID, p.bundle.digest, request.Policy)
		if request.Wanted == nil {
			c.tx.Exec(`DELETE FROM pins WHERE run_id = $1`, row.ID)
		}
		r := c.adopt(row, p)
		r.replanned = true
		return c.carryOver(earlier, r)
	})
}

func (c *change) replanned(row store.Run, request Rerun) (*livePlan, error) {
	stored, err := c.readPlan(c.ctx, c.tx, row.ID)
	if err != nil {
		return nil, err
	}
	p := &livePlan{bundle: stored.bundle}
	state := &stored.state
	state.Github.SetString("run_attempt", strconv.Itoa(row.Attempt)).SetString("triggering_actor", row.TriggeringActor)
	state.Vars, err = c.Vault.Values(c.ctx, c.tx, secrets.Variables, secrets.Around(row.Repository)...)
	if err != nil {
		return nil, err
	}
	if request.Debug {
		state.Vars.SetString("ACTIONS_STEP_DEBUG", "true")
	}
	if p.policy, err = request.rules(); err != nil {
		return nil, usererr.Invalid.Errorf("%v", err)
	}
	if request.Workflow != nil {
		if p.bundle, err = c.keepBundle(c.tx, request.Bundle, request.Workflow); err != nil {
			return nil, err
		}
	}
	if request.Wanted == nil || state.Root.Status != plan.Completed { // as when it never began
		p.planner, err = plan.New(p.bundle.workflow, plan.Request{
			Github: state.Github,
			Inputs: state.Root.Inputs,
			Vars:   state.Vars,
		})
	} else if p.planner, err = plan.Resume(p.bundle.workflow, state); err == nil && !p.planner.Reopen(request.Wanted) {
		return nil, usererr.Conflict.Errorf("run %d has no job that failed or was cancelled, or not the one named", row.ID)
	}
	if err != nil {
		return nil, usererr.Invalid.Errorf("%v", err)
	}
	return p, nil
}

// Incomplete reports whether a workflow that a run calls could not be fetched for it.
func (s *Scheduler) Incomplete(ctx context.Context, runID int64) bool {
	stored, err := s.readPlan(ctx, s.DB, runID) // Rerun says what is wrong
	return err == nil && len(stored.bundle.Unavailable) > 0
}

// carryOver gives a new attempt the jobs that it does not run again.
func (c *change) carryOver(earlier store.Run, r *run) error {
	kept := map[string]bool{}
	for place := range r.planner.Legs() {
		kept[place.Leg.Key] = place.Leg.Status == plan.Completed
	}
	jobs, err := earlier.Jobs(c.ctx, c.tx)
	for _, job := range jobs {
		if kept[job.Leg] {
			job.ID = 0
			job.RunAttempt = r.Attempt
			job.Save(c.tx)
		}
	}
	return err
}
