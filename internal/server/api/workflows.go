package api

import (
	"baton/internal/base/usererr"
	"baton/internal/server/api/githubjson"
	"baton/internal/server/repos"
	"baton/internal/server/triggers"
	"baton/internal/workflow/expr"
	"fmt"
	"strings"
)

func (a *API) listWorkflows(c *call) error {
	all, err := a.Repositories.Workflows(c.ctx, c.repository)
	if err != nil {
		return err
	}
	describe := func(w repos.Workflow) githubjson.Workflow { return c.site().Workflow(c.repository, w) }
	return replyWithList(c, "workflows", describeEach(all, describe))
}

func (a *API) getWorkflow(c *call) error {
	w, err := a.Repositories.Workflow(c.ctx, c.repository, c.path("workflow"))
	if err != nil {
		return err
	}
	return c.ok(c.site().Workflow(c.repository, w))
}

func (a *API) disableWorkflow(c *call) error { return a.setDisabled(c, true) }

func (a *API) enableWorkflow(c *call) error { return a.setDisabled(c, false) }

func (a *API) setDisabled(c *call, disabled bool) error {
	w, err := a.Repositories.Workflow(c.ctx, c.repository, c.path("workflow"))
	if err != nil {
		return err
	}
	if err := a.Admin.SetWorkflowDisabled(c.ctx, w, disabled); err != nil {
		return err
	}
	return c.noContent()
}

func (a *API) dispatchWorkflow(c *call) error {
	var in githubjson.Dispatch[expr.Value]
	if err := c.read(&in); err != nil {
		return err
	}
	if in.Ref == "" {
		return usererr.Invalid.Errorf("'ref' is needed: the branch or tag to run on")
	}
	inputs := map[string]string{}
	for name, value := range in.Inputs {
		inputs[name] = value.String()
		if !value.IsScalar() || strings.Contains(inputs[name], "\x00") {
			return usererr.Invalid.Errorf("the input '%.100s' must be text, a number or a boolean", name)
		}
	}

	runID, err := a.Triggers.DispatchWorkflow(c.ctx, triggers.WorkflowDispatch{
		RepositoryID: c.repository.ID,
		Workflow:     c.path("workflow"),
		Ref:          in.Ref,
		Actor:        c.actor(),
		Inputs:       inputs,
	})
	if err != nil {
		return err
	}
	c.target += fmt.Sprintf(" (run %d)", runID)
	if !in.Details {
		return c.noContent()
	}
	return c.ok(c.site().Dispatched(c.repository.Name, runID))
}

func (a *API) dispatchRepository(c *call) error {
	var in githubjson.Announcement
	if err := c.read(&in); err != nil {
		return err
	}
	runIDs, err := a.Triggers.DispatchRepository(c.ctx, triggers.RepositoryDispatch{
		RepositoryID:  c.repository.ID,
		EventType:     in.Type,
		Actor:         c.actor(),
		ClientPayload: in.Payload,
	})
	if err != nil {
		return err
	}
	if !in.Details {
		return c.noContent()
	}
	return c.ok(githubjson.Announced{RunIDs: append([]int64{}, runIDs...)})
}
