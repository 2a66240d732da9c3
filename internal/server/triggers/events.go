package triggers

import (
	"baton/internal/forge"
	"baton/internal/server/repos"
	"baton/internal/source/git"
	"baton/internal/workflow"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ownEvent is in place of one that a job's token caused.
const ownEvent = "own"

// isTrigger leaves out the events that a server makes itself, and those that follow from another.
func isTrigger(event string) bool {
	return event == forge.RerunEvent || event == forge.ApproveEvent ||
		slices.Contains(workflow.EventNames(), event) && !strings.HasPrefix(event, "workflow_") && event != "schedule" && event != "pull_request_target"
}

// handle finishes a delivery, unless it returns an error.
func (in *Intake) handle(ctx context.Context, r repos.Repository, d Delivery) error {
	types := workflow.ActivityTypes(d.Event)
	switch action := d.at("action").String(); {
	case r.ForgeID == 0:
		return outcome("the repository is connected to no forge any more")
	case d.Event == ownEvent:
		return outcome("a job's token caused it, so it starts nothing")
	case d.Event == forge.RerunEvent || d.Event == forge.ApproveEvent:
		return in.press(ctx, r, d)
	case types != nil && !slices.Contains(types, action):
		return outcome(fmt.Sprintf("'%s' starts no workflow", action))
	}
	// The default branch has the policy, and the workflows of most events.
	if !d.StandIn {
		if err := in.Sync(ctx, r.ID); err != nil {
			return err
		}
	}
	r, err := repos.RepositoryByID(ctx, in.DB, r.ID)
	if err != nil {
		return err
	}
	trunk, err := in.trunk(ctx, r)
	if err != nil {
		return err
	}
	o := onTrunk(r, trunk, d.Event, cmp.Or(d.at("sender", "login").String(), "baton"), d.payload)
	o.delivered = true
	var occasions []occasion
	var remark string
	switch {
	case d.Event == "push" && d.StandIn:
		occasions, err = in.moved(ctx, r, trunk, d.at("ref").String(), d.at("before").String(), strings.TrimPrefix(d.at("after").String(), git.NoCommit))
	case strings.HasPrefix(d.Event, "pull_request"):
		occasions, remark, err = in.pulled(ctx, o, d)
	default:
		err = in.place(ctx, &o, d)
		occasions = []occasion{o}
	}
	if err != nil {
		return err
	}
	return in.start(ctx, r, d, occasions, remark)
}

// refOf is the full name of what was created or deleted.
func refOf(d Delivery) string {
	prefix := map[string]string{"tag": "refs/tags/", "branch": "refs/heads/"}[d.at("ref_type").String()]
	return prefix + strings.TrimPrefix(d.at("ref").String(), prefix)
}

// place gives an event the ref and the commit that GitHub's table of events has for it. Most keep those of the default branch.
func (in *Intake) place(ctx context.Context, o *occasion, d Delivery) (err error) {
	text := func(path ...string) string { return d.at(path...).String() }
	commit := ""
	switch d.Event {
	case "push":
		o.ref, commit = text("ref"), text("after")
		if strings.Trim(commit, "0") == "" {
			return outcome("the ref was deleted")
		}
	case "merge_group":
		o.ref, commit = text("merge_group", "head_ref"), text("merge_group", "head_sha")
	case "create":
		o.ref, commit = refOf(d), text("sha") // which only Gitea gives
	case "release":
		o.ref = "refs/tags/" + text("release", "tag_name")
		if d.at("release", "draft").Truthy() && text("action") != "unpublished" {
			return outcome("the release is a draft")
		}
	case "deployment", "deployment_status":
		commit = text("deployment", "sha")
		if text("deployment_status", "state") == "inactive" {
			return outcome("'inactive' starts no workflow")
		} else if in.locate(ctx, o, text("deployment", "ref")) != nil {
			o.ref = "" // it is of a commit
		}
	default:
		return nil
	}
	if commit == "" {
		commit, err = o.repository.Tip(ctx, in.DB, o.ref)
		if commit == "" {
			return cmp.Or(err, error(outcome("the repository has no "+o.ref)))
		}
	}
	o.tree, err = in.tree(ctx, o.repository.ID, commit)
	if errors.Is(err, git.ErrNoCommit) {
		return outcome(fmt.Sprintf("%.40s is no commit", commit))
	} else if err != nil || d.Event != "push" {
		return err
	}
	if skipMarker().MatchString(o.tree.head.Message) {
		return outcome("the commit's message says to skip it")
	}
	before := text("before")
	if strings.Trim(before, "0") == "" {
		before = ""
	}
	o.changes = in.pushed(ctx, *o, before).changes
	return nil
}
