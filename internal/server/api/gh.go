package api

import (
	"baton/internal/base/usererr"
	"baton/internal/server/api/githubjson"
	"baton/internal/server/repos"
	"baton/internal/server/runs/query"
	"cmp"
	"encoding/base64"
	"strings"
)

// These are the routes outside Actions that gh's commands for workflows and runs depend on.

// getMeta names the oldest Enterprise Server that can answer a dispatch with its run, which is how gh decides to ask for that.
func (c *call) getMeta() error {
	return c.ok(map[string]string{"installed_version": "3.21.0"}, nil)
}

// getUser is what `gh auth login` checks a token with.
func (c *call) getUser() error {
	return c.ok(githubjson.User{Login: c.token.Name, Type: "User"}, nil)
}

// queryGraph answers the few that gh sends, by their names. There is no GraphQL beyond them.
func (c *call) queryGraph() error {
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
		return c.ok(object{"data": object{"viewer": object{"login": c.token.Name}}}, nil)
	case strings.Contains(in.Query, "query RepositoryInfo("):
		r, err := repos.RepositoryNamed(c.ctx, c.DB, in.Variables.Owner+"/"+in.Variables.Name)
		described := c.site().Repository(r)
		return c.ok(object{"data": object{"repository": object{
			"name":             described.Name,
			"owner":            object{"login": described.Owner.Login},
			"defaultBranchRef": object{"name": r.DefaultBranch},
		}}}, err)
	}
	return usererr.Invalid.Errorf("Baton has GitHub's REST API for Actions, and no GraphQL; of gh's commands it serves 'workflow', 'run' and 'cache'")
}

// getWorkflowFile serves no other file of a repository.
func (c *call) getWorkflowFile() error {
	text, err := c.WorkflowText(c.ctx, c.repository, c.r.PathValue("path"), c.query("ref"))
	return c.ok(map[string]string{
		"type":     "file",
		"encoding": "base64",
		"content":  base64.StdEncoding.EncodeToString([]byte(text)),
	}, err)
}

// listAnnotations takes a job's id for that of its check run, as GitHub does.
func (c *call) listAnnotations() error {
	run, row, err := c.job()
	if err != nil {
		return err
	}
	leases, leasesErr := row.Attempts(c.ctx, c.DB)
	job, err := query.Job(c.ctx, c.Scheduler, run, row, leases)
	return c.ok(each(query.Annotations(job), githubjson.AnnotationOf), cmp.Or(leasesErr, err))
}
