package scheduler

import (
	"baton/internal/engine/plan"
	"baton/internal/engine/policy"
	"baton/internal/engine/result"
	"baton/internal/server/identity/secrets"
	"baton/internal/server/repos"
	"baton/internal/server/runs/store"
	"baton/internal/source/project"
	"baton/internal/storage/database"
	"baton/internal/workflow"
	"baton/internal/workflow/expr"
	"cmp"
	"context"
	"strconv"
)

// Definition is a workflow as a run is to see it.
type Definition struct {
	Bundle   project.Bundle
	Workflow *workflow.Workflow
	// Policy is the text of baton.yml.
	Policy string
	// Unreadable is why there is none, if that is a mistake.
	Unreadable error
}

// Start is a run that an event asks for.
type Start struct {
	// Run has its Path, Event, Ref, Head, Actor, Depth and Notices, and what a pull request adds.
	Run store.Run
	Definition
	// Github lacks the run's id and number.
	Github, Inputs *expr.Object
	// Mistake, in place of those three, is what is wrong with the workflow. The run then only says that.
	Mistake error
}

// Start begins runs in one transaction with guard, which records their trigger as handled.
// If that reports false, someone else has handled it, and nothing begins. Guard may be nil.
func (s *Scheduler) Start(ctx context.Context, repository repos.Repository, guard func(*database.Tx) bool, starts []Start) (ids []int64, err error) {
	err = s.change(ctx, func(c *change) error {
		if guard != nil && !guard(c.tx) {
			return nil
		}
		vars, err := c.Vault.Values(ctx, c.tx, secrets.Variables, secrets.Around(repository.Name)...)
		for _, start := range starts {
			if err == nil {
				err = c.start(repository, &start, vars)
			}
			ids = append(ids, start.Run.ID)
		}
		return err
	})
	return ids, err
}

func (c *change) start(repository repos.Repository, start *Start, vars *expr.Object) (err error) {
	row := &start.Run
	row.Name = row.Path
	if start.Workflow != nil {
		row.Name = start.Workflow.Name
	}
	row.RepositoryID = repository.ID
	row.Repository = repository.Name
	row.Created = c.now
	row.Started = c.now
	row.ForgeID = repository.ForgeID
	row.Attempt = 1
	row.Title = row.Name
	row.TriggeringActor = row.Actor
	row.Status = store.Queued
	if row.WorkflowID, err = repository.NoteWorkflow(c.ctx, c.tx, row.Path, row.Name); err != nil {
		return err
	}
	if err := c.inheritApproval(row); err != nil {
		return err
	}
	if err := row.Insert(c.ctx, c.tx); err != nil {
		return err
	}
	c.tx.Afterwards(func() {
		c.Log.Info("run started", "run", row.ID, "repository", row.Repository, "workflow", row.Path, "event", row.Event, "ref", row.Ref)
	})
	var planner *plan.Planner
	mistake := start.Mistake
	if mistake == nil {
		github := start.Github.Clone().SetString("run_id", strconv.FormatInt(row.ID, 10)).SetString("run_number", strconv.FormatInt(row.Number, 10))
		planner, mistake = plan.New(start.Workflow, plan.Request{Github: github, Inputs: start.Inputs, Vars: vars})
	}
	if mistake != nil {
		c.refuse(*row, plan.ConfigFault(mistake))
		return nil
	}
	b, err := c.keepBundle(c.tx, start.Bundle, start.Workflow)
	c.tx.Exec(`INSERT INTO plans (run_id, bundle, policy, state) VALUES ($1, $2, $3, $4)`, row.ID, b.digest, start.Policy, database.JSON(planner.State()))
	row.Title = planner.State().Title
	rules, mistake := start.rules()
	if mistake != nil { // it has a plan, and so can be run again once the policy is mended
		c.refuse(*row, plan.ConfigFault(mistake))
		return err
	}
	c.adopt(*row, &livePlan{planner: planner, bundle: b, policy: rules}).replanned = true
	c.announce(*row, "requested")
	if row.Unapproved {
		c.markCheck(*row, 0)
	}
	return err
}

func (d Definition) rules() (policy.Policy, error) {
	rules, err := policy.Parse(policy.File, d.Policy)
	return rules, cmp.Or(d.Unreadable, err)
}

// refuse ends a run that cannot start. Its one job stands for the file.
func (c *change) refuse(row store.Run, fault *result.Fault) {
	job := store.Job{
		RunID:      row.ID,
		RunAttempt: row.Attempt,
		Facts:      store.Facts{Name: row.Name},
		Status:     store.Completed,
		Conclusion: result.Failure,
		Fault:      fault,
		Created:    c.now,
		Completed:  c.now,
	}
	job.Save(c.tx)
	c.markCheck(row, job.ID)
	row.Conclusion = result.Failure
	c.conclude(&row)
	row.Save(c.tx)
}
