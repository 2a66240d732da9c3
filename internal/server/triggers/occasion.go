package triggers

import (
	"baton/internal/server/repos"
	"baton/internal/server/runs/scheduler"
	"baton/internal/server/runs/store"
	"baton/internal/source/event"
	"baton/internal/source/git"
	"baton/internal/workflow/expr"
	"baton/internal/workflow/trigger"
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
)

// occasion is an event, with the commit whose workflows it may start.
type occasion struct {
	repository  repos.Repository
	name        string
	ref, actor  string
	tree, trunk *tree
	// payload is laid over what follows from the rest, unless a forge has delivered it.
	payload               *expr.Object
	delivered             bool
	pull                  *store.Pull
	untrusted, unapproved bool
	// only, if set, is the one file that it is for.
	only    string
	changes func() ([]string, bool)
	// failure, if set, is where changes says that it must be asked again.
	failure *error
	depth   int
	notices []string
}

// onTrunk returns an event that belongs to no ref of its own, and so to the default branch.
func onTrunk(repository repos.Repository, trunk *tree, name, actor string, payload *expr.Object) occasion {
	return occasion{
		repository: repository,
		name:       name,
		ref:        repository.DefaultRef(),
		actor:      actor,
		tree:       trunk,
		trunk:      trunk,
		payload:    payload,
	}
}

// isDependabots reports whether GitHub would give it no more trust than a fork. Polling knows only a commit's author, who stays Dependabot after a squash.
func (o occasion) isDependabots() bool {
	const bot = "dependabot[bot]"
	switch {
	case o.actor != bot || o.repository.ForgeID == 0:
		return false
	case o.name == "pull_request_target":
		return o.payload.Value().At("pull_request", "user", "login").String() == bot
	case !o.delivered:
		return strings.HasPrefix(o.ref, "refs/heads/dependabot/")
	}
	return o.pull != nil || slices.Contains([]string{"push", "create", "deployment", "deployment_status"}, o.name)
}

// asValue converts one of package shape's types.
func asValue(shaped any) expr.Value {
	text, _ := json.Marshal(shaped) // plain data, both ways
	value, _ := expr.ParseJSON(string(text))
	return value
}

// starts returns the runs that an occasion asks for. As on GitHub, a push also gives a failed run for each file that is invalid.
// So does a pull request for one that it has broken, which would otherwise pass for lack of a check.
func (in *Intake) starts(ctx context.Context, o occasion) (starts []scheduler.Start, err error) {
	o.untrusted = o.untrusted || o.isDependabots()
	known, err := o.repository.Workflows(ctx, in.DB)
	local := &event.Local{
		Name:          o.name,
		Actor:         o.actor,
		Server:        serverOf(o.repository),
		Delivered:     o.delivered,
		RetentionDays: in.ArtifactRetention,
		Repository: &git.Repository{
			Name:          o.repository.Name,
			Ref:           o.ref,
			DefaultBranch: o.repository.DefaultBranch,
			Head:          o.tree.head,
		},
		Given: o.payload.Clone(),
	}
	if !o.delivered {
		local.Given.Set("repository", factsOf(o.repository).Value())
	}
	if o.repository.ForgeID != 0 && err == nil {
		local.API, err = in.Forges.API(ctx, o.repository.ForgeID)
	}
	for _, c := range o.tree.workflows() {
		start := scheduler.Start{
			Mistake: c.mistake,
			Run: store.Run{
				Path:       c.path,
				Event:      o.name,
				Ref:        o.ref,
				Head:       o.tree.head,
				Actor:      o.actor,
				Depth:      o.depth,
				Notices:    slices.Clone(o.notices),
				Pull:       o.pull,
				Untrusted:  o.untrusted,
				Unapproved: o.unapproved,
			},
		}
		switch disabled := slices.ContainsFunc(known, func(w repos.Workflow) bool {
			return w.Path == c.path && w.Disabled
		}); {
		case disabled || o.only != "" && o.only != c.path:
		case c.mistake != nil:
			if o.name == "push" || o.name == "pull_request" && o.trunk.listens(c.path, o.name) {
				starts = append(starts, start)
			}
		case c.workflow.Event(o.name) != nil:
			on := c.workflow.Event(o.name)
			happened := local.For(ctx, on)
			happened.ChangedFiles = o.changes
			if _, matches := trigger.Match(on, happened); matches {
				start.Github = local.Context(happened, c.workflow, 0, 0)
				if o.untrusted {
					start.Github.SetString("secret_source", "None")
				}
				start.Definition, start.Mistake = in.define(ctx, o.repository.ID, o.tree, o.trunk, c.path, &start.Run.Notices)
				if start.Workflow == nil {
					start.Workflow = c.workflow // for its name
				}
				starts = append(starts, start)
			}
		}
	}
	if o.failure != nil {
		err = cmp.Or(err, *o.failure)
	}
	return starts, cmp.Or(err, ctx.Err()) // which may have passed for a mistake
}

func (in *Intake) startsOfAll(ctx context.Context, occasions []occasion) (starts []scheduler.Start, err error) {
	for _, o := range occasions {
		more, err := in.starts(ctx, o)
		starts = append(starts, more...)
		if err != nil {
			return nil, err
		}
	}
	return starts, nil
}

// factsOf is a payload's repository. That of a forge has the forge's ids, so that they are alike in every event.
func factsOf(r repos.Repository) *expr.Object {
	if r.Facts != nil {
		return r.Facts.Clone().SetString("default_branch", r.DefaultBranch)
	}
	return expr.NewObject().Set("id", expr.Number(float64(r.ID))).SetString("clone_url", r.URL)
}
