package event

import (
	"baton/internal/source/git"
	"baton/internal/workflow"
	"baton/internal/workflow/expr"
	"baton/internal/workflow/trigger"
	"cmp"
	"slices"
	"strings"
)

// derive makes up a payload from what git says, for a workflow whose trigger is on.
func (l *Local) derive(on *workflow.Event) *expr.Object {
	payload := expr.NewObject()
	payload.Set("repository", l.repository())
	payload.Set("sender", l.user())
	// With nothing else to go by, the activity is one that the workflow listens for.
	if types := trigger.ActivityTypes(on); slices.Contains(types, "opened") {
		payload.SetString("action", "opened")
	} else if len(types) > 0 {
		payload.SetString("action", types[0])
	}

	checkout := l.Repository
	ref := cmp.Or(l.Ref, checkout.Ref)
	switch l.Name {
	case "push":
		l.addPush(payload, ref)
	case "pull_request", "pull_request_target", "pull_request_review", "pull_request_review_comment":
		l.addPullRequest(payload, ref)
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
		if entries := on.Config.List(); len(entries) > 0 {
			payload.SetString("schedule", entries[0].Get("cron").Text())
		}
	case "workflow_dispatch":
		payload.SetString("ref", ref)
	case "workflow_run":
		var upstream string
		if names := on.Config.Get("workflows").Texts(); len(names) > 0 {
			upstream = names[0]
		}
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

func (l *Local) user() expr.Value {
	return expr.ObjectOf(texts{"login": l.actor(), "type": "User"}).Value()
}

func (l *Local) repository() expr.Value {
	fullName := l.repositoryName()
	owner, name, _ := strings.Cut(fullName, "/")
	repository := expr.ObjectOf(texts{
		"name":           name,
		"full_name":      fullName,
		"default_branch": l.Repository.DefaultBranch,
		"html_url":       l.serverURL() + "/" + fullName,
	})
	repository.Set("owner", expr.ObjectOf(texts{"login": owner}).Value())
	repository.Set("fork", expr.Bool(false))
	return repository.Value()
}

// addPush describes a push of the head commit to ref.
func (l *Local) addPush(payload *expr.Object, ref string) {
	checkout := l.Repository
	commit := l.headCommit()
	payload.SetString("ref", ref)
	payload.SetString("before", checkout.Before)
	payload.SetString("after", checkout.Head.ID)
	payload.Set("created", expr.Bool(checkout.Before == git.NoCommit))
	payload.Set("deleted", expr.Bool(false))
	payload.Set("forced", expr.Bool(false))
	payload.Set("head_commit", commit)
	payload.Set("commits", expr.Array(commit))
	payload.Set("pusher", expr.ObjectOf(texts{"name": l.actor()}).Value())
}

func (l *Local) headCommit() expr.Value {
	head := l.Repository.Head
	commit := expr.ObjectOf(texts{
		"id":        head.ID,
		"tree_id":   head.Tree,
		"message":   head.Message,
		"timestamp": head.Time,
	})
	commit.Set("author", expr.ObjectOf(texts{"name": head.AuthorName, "email": head.AuthorEmail}).Value())
	return commit.Value()
}

// addPullRequest describes an open pull request from ref. Unless the given payload says otherwise,
// it has the number 1 and goes into the default branch.
func (l *Local) addPullRequest(payload *expr.Object, ref string) {
	checkout := l.Repository
	given := l.Given.Value()
	number := expr.Number(cmp.Or(given.At("number").Number(), given.At("pull_request", "number").Number(), 1))
	base := cmp.Or(given.At("pull_request", "base", "ref").String(), checkout.DefaultBranch)
	title, _, _ := strings.Cut(checkout.Head.Message, "\n")

	pull := expr.ObjectOf(texts{"title": title, "state": "open"})
	pull.Set("number", number)
	pull.Set("user", l.user())
	pull.Set("draft", expr.Bool(false))
	pull.Set("merged", expr.Bool(false))
	pull.Set("labels", expr.Array())
	pull.Set("head", l.side(shortRef(ref), checkout.Head.ID))
	pull.Set("base", l.side(base, cmp.Or(checkout.BranchTip(base), git.NoCommit)))

	payload.Set("number", number)
	payload.Set("pull_request", pull.Value())
}

// side describes the head or the base of a pull request.
func (l *Local) side(branch, commit string) expr.Value {
	owner, _, _ := strings.Cut(l.repositoryName(), "/")
	side := expr.ObjectOf(texts{"ref": branch, "sha": commit, "label": owner + ":" + branch})
	return side.Set("repo", l.repository()).Value()
}
