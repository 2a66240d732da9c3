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
	"strings"
	"sync"
)

// Local describes an event whose payload Baton makes up. With Delivered, a forge has sent the payload.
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
	// API is the root of the server's REST API, if that is not where GitHub has it.
	API string
	// RetentionDays is how long artifacts are kept.
	RetentionDays int

	// changes lists the changed files, once for all workflows.
	changes func() ([]string, bool)
}

type texts = map[string]string

func (l *Local) repositoryName() string {
	return cmp.Or(l.RepositoryName, l.Given.Value().At("repository", "full_name").String(), l.Repository.Name)
}

func (l *Local) actor() string {
	return cmp.Or(l.Actor, l.Given.Value().At("sender", "login").String(), l.Repository.User, "baton")
}

const publicServer = "https://github.com"

func (l *Local) serverURL() string { return cmp.Or(l.Server, publicServer) }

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

// overlay returns base with the members of top laid over it. Where both have an object, it merges the two.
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

// ref returns the value of github.ref, which each kind of event takes from its payload in its own way.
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
	if listed := listedFiles(payload); listed != nil {
		return listed, true
	}
	since := cmp.Or(payload.At("pull_request", "base", "sha").String(), l.Given.Get("before").String())
	if since != "" {
		return l.Repository.ChangedFiles(ctx, since)
	}
	return l.Repository.UnpushedFiles(ctx)
}

// listedFiles returns the files that the commits in a payload say they have changed.
func listedFiles(payload expr.Value) []string {
	var files []string
	commits := append(slices.Clip(payload.At("commits").Items()), payload.At("head_commit"))
	for _, commit := range commits {
		for _, change := range []string{"added", "modified", "removed"} {
			for _, file := range commit.At(change).Items() {
				files = append(files, file.String())
			}
		}
	}
	return files
}
