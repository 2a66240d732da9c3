// Package event makes up the event that GitHub would send for a checkout or a mirror,
// and the github context that follows from it.
package event

import (
	"baton/internal/source/git"
	"baton/internal/workflow"
	"baton/internal/workflow/expr"
	"baton/internal/workflow/trigger"
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Local is an event that no forge has sent, unless it is Delivered.
type Local struct {
	Name       string
	Repository *git.Repository
	// Given is laid over the derived payload, member by member.
	Given *expr.Object
	// Delivered makes Given the whole payload, and the ref and the commit those of Repository.
	Delivered bool
	// RepositoryName, Ref and Actor win over both git and Given.
	RepositoryName, Ref, Actor string
	// Server is the URL of a GitHub other than github.com.
	Server string
	// API is the root of its REST API, if that is not where GitHub has it.
	API string
	// RetentionDays is how long artifacts are kept.
	RetentionDays int

	changes func() ([]string, bool)
}

type texts = map[string]string

func (l *Local) repositoryName() string {
	return cmp.Or(l.RepositoryName, l.Given.Value().At("repository", "full_name").String(), l.Repository.Name)
}

func (l *Local) actor() string {
	return cmp.Or(l.Actor, l.Given.Value().At("sender", "login").String(), l.Repository.User, "baton")
}

func (l *Local) serverURL() string { return cmp.Or(l.Server, "https://github.com") }

func shortRef(ref string) string {
	for _, prefix := range []string{"refs/heads/", "refs/tags/", "refs/pull/"} {
		if short, ok := strings.CutPrefix(ref, prefix); ok {
			return short
		}
	}
	return ref
}

// For returns the event as one workflow's trigger sees it.
func (l *Local) For(ctx context.Context, on *workflow.Event) trigger.Event {
	if l.Delivered {
		return trigger.Event{Name: l.Name, Payload: l.Given.Value(), Ref: l.Repository.Ref}
	}
	l.Ref = l.Repository.FullRef(l.Ref)
	payload := overlay(l.derive(on), l.Given)
	if l.Ref != "" && payload.Get("ref").Truthy() {
		payload.SetString("ref", l.Ref)
	}
	if l.changes == nil {
		l.changes = sync.OnceValues(func() ([]string, bool) { return l.changedFiles(ctx, payload.Value()) })
	}
	return trigger.Event{Name: l.Name, Payload: payload.Value(), Ref: l.ref(payload.Value()), ChangedFiles: l.changes}
}

func overlay(base, top *expr.Object) *expr.Object {
	merged := base.Clone()
	for key, value := range top.All() {
		if below := base.Get(key).Object(); below != nil && value.Object() != nil {
			value = overlay(below, value.Object()).Value()
		}
		merged.Set(key, value)
	}
	return merged
}

func (l *Local) derive(on *workflow.Event) *expr.Object {
	checkout := l.Repository
	ref := cmp.Or(l.Ref, l.Repository.Ref)
	owner, name, _ := strings.Cut(l.repositoryName(), "/")
	user := expr.ObjectOf(texts{"login": l.actor(), "type": "User"}).Value()
	repository := expr.ObjectOf(texts{
		"name":           name,
		"full_name":      l.repositoryName(),
		"default_branch": checkout.DefaultBranch,
		"html_url":       l.serverURL() + "/" + l.repositoryName(),
	}).Set("owner", expr.ObjectOf(texts{"login": owner}).Value()).Set("fork", expr.Bool(false)).Value()
	payload := expr.NewObject().Set("repository", repository).Set("sender", user)
	// With nothing else to go by, the activity is one that the workflow listens for.
	if types := trigger.ActivityTypes(on); types != nil {
		payload.SetString("action", types[max(slices.Index(types, "opened"), 0)])
	}
	side := func(branch, commit string) expr.Value {
		return expr.ObjectOf(texts{
			"ref":   branch,
			"sha":   commit,
			"label": owner + ":" + branch,
		}).Set("repo", repository).Value()
	}
	switch l.Name {
	case "push":
		commit := l.headCommit()
		payload.SetString("ref", ref).SetString("before", checkout.Before).SetString("after", checkout.Head.ID).
			Set("created", expr.Bool(checkout.Before == git.NoCommit)).Set("deleted", expr.Bool(false)).Set("forced", expr.Bool(false)).
			Set("head_commit", commit).Set("commits", expr.Array(commit)).Set("pusher", expr.ObjectOf(texts{"name": l.actor()}).Value())
	case "pull_request", "pull_request_target", "pull_request_review", "pull_request_review_comment":
		given := l.Given.Value()
		number := expr.Number(cmp.Or(given.At("number").Number(), given.At("pull_request", "number").Number(), 1))
		base := cmp.Or(given.At("pull_request", "base", "ref").String(), checkout.DefaultBranch)
		title, _, _ := strings.Cut(checkout.Head.Message, "\n")
		payload.Set("number", number).Set("pull_request", expr.ObjectOf(texts{"title": title, "state": "open"}).
			Set("number", number).Set("user", user).Set("draft", expr.Bool(false)).Set("merged", expr.Bool(false)).Set("labels", expr.Array()).
			Set("head", side(shortRef(ref), checkout.Head.ID)).Set("base", side(base, cmp.Or(checkout.BranchTip(base), git.NoCommit))).Value())
	case "merge_group":
		payload.Set("merge_group", expr.ObjectOf(texts{
			"head_ref": ref,
			"head_sha": checkout.Head.ID,
			"base_ref": "refs/heads/" + checkout.DefaultBranch,
			"base_sha": checkout.BranchTip(checkout.DefaultBranch),
		}).Value())
	case "release":
		payload.Set("release", expr.ObjectOf(texts{"tag_name": shortRef(ref), "name": shortRef(ref)}).Value())
	case "schedule":
		for _, entry := range slices.Backward(on.Config.List()) {
			payload.SetString("schedule", entry.Get("cron").Text())
		}
	case "workflow_dispatch":
		payload.SetString("ref", ref)
	case "workflow_run":
		upstream := append(on.Config.Get("workflows").Texts(), "")[0]
		payload.Set("workflow_run", expr.ObjectOf(texts{
			"name":        upstream,
			"head_branch": shortRef(ref),
			"head_sha":    checkout.Head.ID,
			"status":      "completed",
			"conclusion":  "success",
		}).Value())
	}
	return payload
}

func (l *Local) headCommit() expr.Value {
	head := l.Repository.Head
	author := expr.ObjectOf(texts{"name": head.AuthorName, "email": head.AuthorEmail}).Value()
	return expr.ObjectOf(texts{
		"id":        head.ID,
		"tree_id":   head.Tree,
		"message":   head.Message,
		"timestamp": head.Time,
	}).Set("author", author).Value()
}

func (l *Local) ref(payload expr.Value) string {
	switch l.Name {
	case "push", "workflow_dispatch":
		return l.Repository.FullRef(payload.At("ref").String())
	case "pull_request", "pull_request_review", "pull_request_review_comment":
		return "refs/pull/" + payload.At("pull_request", "number").String() + "/merge"
	case "pull_request_target":
		return "refs/heads/" + payload.At("pull_request", "base", "ref").String()
	case "merge_group":
		return payload.At("merge_group", "head_ref").String()
	case "release":
		return "refs/tags/" + payload.At("release", "tag_name").String()
	}
	return cmp.Or(l.Ref, l.Repository.Ref)
}

// changedFiles trusts a payload that lists its files, and otherwise asks git.
func (l *Local) changedFiles(ctx context.Context, payload expr.Value) ([]string, bool) {
	var listed []string
	for _, commit := range append(slices.Clip(payload.At("commits").Items()), payload.At("head_commit")) {
		for _, file := range slices.Concat(commit.At("added").Items(), commit.At("modified").Items(), commit.At("removed").Items()) {
			listed = append(listed, file.String())
		}
	}
	if listed != nil {
		return listed, true
	}
	if since := cmp.Or(payload.At("pull_request", "base", "sha").String(), l.Given.Get("before").String()); since != "" {
		return l.Repository.ChangedFiles(ctx, since)
	}
	return l.Repository.UnpushedFiles(ctx)
}

// Context returns the github context, less what depends on the job.
func (l *Local) Context(e trigger.Event, w *workflow.Workflow, runNumber, runID int) *expr.Object {
	repository := l.repositoryName()
	owner, _, _ := strings.Cut(repository, "/")
	sha := l.Repository.Head.ID
	refType := "branch"
	if l.Name == "push" && !l.Delivered {
		sha = e.Payload.At("after").String()
	}
	if strings.HasPrefix(e.Ref, "refs/tags/") {
		refType = "tag"
	}
	api, graphql := "https://api.github.com", "https://api.github.com/graphql"
	if l.serverURL() != "https://github.com" {
		api = l.serverURL() + "/api/v3"
		graphql = l.serverURL() + "/api/graphql"
	}
	if l.API != "" {
		api = l.API
		graphql = map[bool]string{true: strings.TrimSuffix(l.API, "/v3") + "/graphql"}[!strings.HasSuffix(l.API, "/v1")]
	}
	var pull expr.Value
	if l.Name == "pull_request" || l.Name == "pull_request_target" {
		pull = e.Payload.At("pull_request")
	}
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
		"repositoryUrl":       "git" + strings.TrimLeft(l.serverURL(), "htps") + "/" + repository + ".git",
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
