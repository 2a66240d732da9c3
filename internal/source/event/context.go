package event

import (
	"baton/internal/workflow"
	"baton/internal/workflow/expr"
	"baton/internal/workflow/trigger"
	"cmp"
	"strconv"
	"strings"
)

// apiURLs returns the roots of the server's REST and GraphQL APIs.
func (l *Local) apiURLs() (rest, graphql string) {
	switch {
	case strings.HasSuffix(l.API, "/v1"):
		return l.API, "" // This is Gitea, which has no GraphQL API.
	case l.API != "":
		return l.API, strings.TrimSuffix(l.API, "/v3") + "/graphql"
	case l.serverURL() != publicServer:
		return l.serverURL() + "/api/v3", l.serverURL() + "/api/graphql"
	}
	return "https://api.github.com", "https://api.github.com/graphql"
}

// Context returns the github context, less what depends on the job.
func (l *Local) Context(e trigger.Event, w *workflow.Workflow, runNumber, runID int) *expr.Object {
	repository := l.repositoryName()
	owner, _, _ := strings.Cut(repository, "/")
	sha := l.Repository.Head.ID
	if l.Name == "push" && !l.Delivered {
		sha = e.Payload.At("after").String()
	}
	refType := "branch"
	if strings.HasPrefix(e.Ref, "refs/tags/") {
		refType = "tag"
	}
	var pull expr.Value
	if l.Name == "pull_request" || l.Name == "pull_request_target" {
		pull = e.Payload.At("pull_request")
	}
	api, graphql := l.apiURLs()
	afterScheme := strings.TrimPrefix(strings.TrimPrefix(l.serverURL(), "https"), "http")

	id := func(path ...string) string { return cmp.Or(e.Payload.At(path...).String(), "0") }
	return expr.ObjectOf(texts{
		"event_name":          l.Name,
		"ref":                 e.Ref,
		"ref_name":            shortRef(e.Ref),
		"ref_type":            refType,
		"sha":                 sha,
		"head_ref":            pull.At("head", "ref").String(),
		"base_ref":            pull.At("base", "ref").String(),
		"repository":          repository,
		"repository_owner":    owner,
		"repositoryUrl":       "git" + afterScheme + "/" + repository + ".git",
		"repository_id":       id("repository", "id"),
		"repository_owner_id": id("repository", "owner", "id"),
		"actor":               l.actor(),
		"triggering_actor":    l.actor(),
		"actor_id":            id("sender", "id"),
		"workflow":            w.Name,
		"workflow_ref":        repository + "/" + w.Location.Path + "@" + e.Ref,
		"workflow_sha":        sha,
		"run_id":              strconv.Itoa(runID),
		"run_number":          strconv.Itoa(runNumber),
		"run_attempt":         "1",
		"retention_days":      strconv.Itoa(l.RetentionDays),
		"server_url":          l.serverURL(),
		"api_url":             api,
		"graphql_url":         graphql,
		"secret_source":       "Actions",
	}).Set("ref_protected", expr.Bool(false)).Set("event", e.Payload)
}

// ShowInputs puts a dispatch's inputs in the payload of a github context, where they are text.
func ShowInputs(github, inputs *expr.Object) {
	asText := expr.NewObject()
	for name, value := range inputs.All() {
		asText.SetString(name, value.String())
	}
	github.Set("event", github.Get("event").Object().Clone().Set("inputs", asText.Value()).Value())
}
