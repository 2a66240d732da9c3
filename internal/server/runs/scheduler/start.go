package scheduler

import (
	"baton/internal/base/clip"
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
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
)

// Definition is a workflow and a policy, as a run is to see them.
type Definition struct {
	Bundle   project.Bundle
	Workflow *workflow.Workflow
	// Policy is the text of baton.yml.
	Policy string
	// Unreadable is why there is no Policy, if that is a mistake.
	Unreadable error
}

func (d Definition) rules() (policy.Policy, error) {
	if d.Unreadable != nil {
		return policy.Policy{}, d.Unreadable
	}
	return policy.Parse(policy.File, d.Policy)
}

// Start is a run that an event asks for.
type Start struct {
	// Run has its Path, Event, Ref, Head, Actor, Depth and Notices, and what a pull request adds.
	Run        store.Run
	Definition Definition
	// Github lacks the run's id and number.
	Github *expr.Object
	Inputs *expr.Object
	// Mistake, in place of those three, is what is wrong with the workflow. The run then only says that.
	Mistake error
}

// Guard records, within the transaction that acts on a trigger, that the trigger has been handled.
// It reports false if someone else has handled it, and then nothing happens.
type Guard = func(*database.Tx) bool

// Start begins runs in one transaction, and returns their ids. The guard may be nil.
// A run that cannot begin fails with the reason, and the others begin all the same.
func (s *Scheduler) Start(ctx context.Context, repository repos.Repository, guard Guard, starts []Start) ([]int64, error) {
	starts = withinLimits(starts)
	for {
		var ids []int64
		err := s.change(ctx, func(c *change) error {
			ids = nil
			if guard != nil && !guard(c.tx) {
				return nil
			}
			return c.start(repository, starts, &ids)
		})
		if err == nil {
			return ids, nil
		}

		found, isTrouble := errors.AsType[*trouble](err)
		if !isTrouble {
			return nil, err
		}
		i := slices.Index(ids, found.runID)
		if i < 0 || starts[i].Mistake != nil {
			return nil, err
		}
		s.log.Error("a run cannot begin", "repository", repository.Name, "workflow", starts[i].Run.Path, "error", found.err)
		starts[i].Mistake = found.fault()
	}
}

// start begins runs. It adds each id as soon as it has one, so that the caller knows which run a failure is about.
func (c *change) start(repository repos.Repository, starts []Start, ids *[]int64) error {
	vars, err := c.variablesOf(repository.Name)
	if err != nil {
		return err
	}
	for _, start := range starts {
		row, err := c.insertRun(repository, start)
		if err != nil {
			return fmt.Errorf("add a run of %s: %w", start.Run.Path, err)
		}
		*ids = append(*ids, row.ID)
		c.markBegun(row.ID)
		if err := c.about(row.ID, func() error { return c.planRun(row, start, vars) }); err != nil {
			return fmt.Errorf("plan a run of %s: %w", start.Run.Path, err)
		}
	}
	return nil
}

// variablesOf returns a repository's variables, over those of its owner.
func (c *change) variablesOf(repository string) (*expr.Object, error) {
	return c.s.vault.Values(c.ctx, c.tx, secrets.Variables, secrets.Around(repository)...)
}

func (c *change) insertRun(repository repos.Repository, start Start) (store.Run, error) {
	row := start.Run
	row.Name = row.Path
	if start.Definition.Workflow != nil {
		row.Name = clip.Text(start.Definition.Workflow.Name, plan.MaxName)
	}
	row.Title = row.Name
	row.RepositoryID = repository.ID
	row.Repository = repository.Name
	row.ForgeID = repository.ForgeID
	row.Attempt = 1
	row.TriggeringActor = row.Actor
	row.Status = store.Queued
	row.Created = c.now
	row.Started = c.now

	var err error
	row.WorkflowID, err = repository.NoteWorkflow(c.ctx, c.tx, row.Path, row.Name)
	if err != nil {
		return store.Run{}, err
	}
	row.Number, err = repos.NextRunNumber(c.ctx, c.tx, row.WorkflowID)
	if err != nil {
		return store.Run{}, err
	}
	if err := c.inheritApproval(&row); err != nil {
		return store.Run{}, err
	}

	row.Insert(c.tx)
	c.tx.Afterwards(func() {
		c.s.log.Info("run started",
			"run", row.ID, "repository", row.Repository, "workflow", row.Path, "event", row.Event, "ref", row.Ref)
	})
	return row, nil
}

// planRun gives a new run its plan. If the workflow or the policy has a mistake, the run fails with that.
func (c *change) planRun(row store.Run, start Start, vars *expr.Object) error {
	if start.Mistake != nil {
		return c.refuse(row, start.Mistake)
	}
	github := start.Github.Clone()
	github.SetString("run_id", strconv.FormatInt(row.ID, 10))
	github.SetString("run_number", strconv.FormatInt(row.Number, 10))
	definition := start.Definition
	planner, mistake := plan.New(definition.Workflow, plan.Request{Github: github, Inputs: start.Inputs, Vars: vars})
	if mistake != nil {
		return c.refuse(row, mistake)
	}

	itsBundle, err := c.keepBundle(definition)
	if err != nil {
		return err
	}
	row.Title = planner.State().Title
	live := &livePlan{planner: planner, bundle: itsBundle, policyText: definition.Policy}
	live.policy, mistake = definition.rules()
	if mistake != nil { // The run gets its plan, and so can be run again once the policy is mended.
		if err := c.storePlan(&row, live); err != nil {
			return err
		}
		return c.refuse(row, mistake)
	}

	c.begin(row, live)
	c.announce(row, "requested")
	if row.Unapproved {
		c.s.checks.MarkApproval(c.tx, row)
	}
	return nil
}

// refuse ends a run that cannot start, or cannot go on. It gets a job that stands for the file, and says why.
func (c *change) refuse(row store.Run, mistake error) error {
	job := store.Job{
		RunID:      row.ID,
		RunAttempt: row.Attempt,
		Facts:      store.Facts{Name: row.Name},
		Status:     store.Pending,
		Conclusion: result.Failure,
		Fault:      plan.ConfigFault(mistake),
		Created:    c.now,
		Completed:  c.now,
	}
	if err := job.Move(c.tx, store.Completed); err != nil {
		return err
	}
	c.s.checks.MarkJob(c.tx, row, job.ID)
	c.conclude(&row, result.Failure)
	row.Save(c.tx)
	return nil
}
