package api

import (
	"baton/internal/base/usererr"
	"baton/internal/server/api/githubjson"
	"baton/internal/server/runs/query"
	"encoding/base64"
	"strings"
)

// This file has the routes outside Actions that gh's commands for workflows and runs depend on.

// getMeta names the oldest Enterprise Server that can answer a dispatch with its run. gh goes by that to ask for the run.
func (a *API) getMeta(c *call) error {
	return c.ok(map[string]string{"installed_version": "3.21.0"})
}

// getUser is what `gh auth login` checks a token with.
func (a *API) getUser(c *call) error {
	return c.ok(githubjson.UserOf(c.actor()))
}

// answerGraphQL answers the few queries that gh sends, which it knows by their names. There is no GraphQL beyond them.
func (a *API) answerGraphQL(c *call) error {
	type object = map[string]any
	var in struct {
		Query     string
		Variables struct{ Owner, Name string }
	}
	if err := c.read(&in); err != nil {
		return err
	}

	switch {
	case strings.Contains(in.Query, "query UserCurrent"):
		return c.ok(object{"data": object{"viewer": object{"login": c.actor()}}})
	case strings.Contains(in.Query, "query RepositoryInfo("):
		repository, err := a.repositoryNamed(c, in.Variables.Owner+"/"+in.Variables.Name)
		if err != nil {
			return err
		}
		described := c.site().Repository(repository)
		return c.ok(object{"data": object{"repository": object{
			"name":             described.Name,
			"owner":            object{"login": described.Owner.Login},
			"defaultBranchRef": object{"name": described.DefaultBranch},
		}}})
	default:
		return usererr.Invalid.Errorf("Baton has GitHub's REST API for Actions, and no GraphQL; " +
			"of gh's commands it serves 'workflow', 'run' and 'cache'")
	}
}

// getWorkflowFile serves the text of a workflow, and no other file of a repository.
func (a *API) getWorkflowFile(c *call) error {
	text, err := a.Triggers.WorkflowText(c.ctx, c.repository, c.path("path"), c.query("ref"))
	if err != nil {
		return err
	}
	return c.ok(map[string]string{
		"type":     "file",
		"encoding": "base64",
		"content":  base64.StdEncoding.EncodeToString([]byte(text)),
	})
}

// listAnnotations takes a job's id for that of its check run, as GitHub does.
func (a *API) listAnnotations(c *call) error {
	job, err := a.describeJob(c)
	if err != nil {
		return err
	}
	return c.ok(describeEach(query.Annotations(job), githubjson.AnnotationOf))
}
