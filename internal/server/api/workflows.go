package api

import (
	"baton/internal/base/usererr"
	"baton/internal/server/api/githubjson"
	"baton/internal/server/repos"
	"baton/internal/storage/database"
	"baton/internal/workflow/expr"
	"fmt"
	"strings"
)

func (c *call) getRepositoryShape() error { return c.ok(c.site().Repository(c.repository), nil) }

func (c *call) workflow() (repos.Workflow, error) {
	return c.repository.Workflow(c.ctx, c.DB, c.r.PathValue("workflow"))
}

func (c *call) describeWorkflow(w repos.Workflow) githubjson.Workflow {
	return c.site().Workflow(c.repository, w)
}

func (c *call) listWorkflows() error {
	all, err := c.repository.Workflows(c.ctx, c.DB)
	return listAll(c, "workflows", all, err, c.describeWorkflow)
}

func (c *call) getWorkflow() error {
	w, err := c.workflow()
	return c.ok(c.describeWorkflow(w), err)
}

func setDisabled(disabled bool) func(*call) error {
	return func(c *call) error {
		w, err := c.workflow()
		if err != nil {
			return err
		}
		return c.done(c.DB.Write(c.ctx, func(tx *database.Tx) error {
			w.SetDisabled(tx, disabled)
			return nil
		}))
	}
}

func (c *call) dispatch() error {
	var in githubjson.Dispatch[expr.Value]
	if err := c.read(&in); err != nil {
		return err
	}
	if in.Ref == "" {
		return usererr.Invalid.Errorf("'ref' is needed: the branch or tag to run on")
	}
	given := map[string]string{}
	for name, value := range in.Inputs {
		given[name] = value.String()
		if !value.IsScalar() || strings.Contains(given[name], "\x00") {
			return usererr.Invalid.Errorf("the input '%.100s' must be text, a number or a boolean", name)
		}
	}
	id, err := c.Dispatch(c.ctx, c.repository.ID, c.r.PathValue("workflow"), in.Ref, c.token.Name, given)
	c.target += fmt.Sprintf(" (run %d)", id)
	if !in.Details {
		return c.done(err)
	}
	return c.ok(c.site().Dispatched(c.repository.Name, id), err)
}

func (c *call) announce() error {
	var in githubjson.Announcement
	if err := c.read(&in); err != nil {
		return err
	}
	ids, err := c.Announce(c.ctx, c.repository.ID, in.Type, c.token.Name, in.Payload)
	if in.Details {
		return c.ok(githubjson.Announced{RunIDs: append([]int64{}, ids...)}, err)
	}
	return c.done(err)
}
