package intake

import (
	"baton/internal/catalog"
	"baton/internal/event"
	"baton/internal/expr"
	"baton/internal/ledger"
	"baton/internal/scheduler"
	"baton/internal/source"
	"baton/internal/trigger"
	"context"
	"encoding/json"
	"slices"
)

// occasion is an event, with the commit whose workflows it may start.
type occasion struct {
	repository  catalog.Repository
	name        string
	ref, actor  string
	tree, trunk *tree
	// payload is laid over what follows from the rest.
	payload *expr.Object
	// only, if set, is the one file that it is for.
	only    string
	changes func() ([]string, bool)
	depth   int
	notices []string
}

// onTrunk returns an event that belongs to no ref of its own, and so to the default branch.
func onTrunk(repository catalog.Repository, trunk *tree, name, actor string, payload *expr.Object) occasion {
	return occasion{repository: repository, name: name, ref: repository.DefaultRef(), actor: actor, tree: trunk, trunk: trunk, payload: payload}
}

// asValue converts one of package shape's types.
func asValue(shaped any) expr.Value {
	text, _ := json.Marshal(shaped) // plain data, both ways
	value, _ := expr.ParseJSON(string(text))
	return value
}

// starts returns the runs that an occasion asks for. As on GitHub, a push also gives a failed run for each file that is invalid.
func (in *Intake) starts(ctx context.Context, o occasion) (starts []scheduler.Start, err error) {
	known, err := o.repository.Workflows(ctx, in.DB)
	local := &event.Local{
		Name: o.name, Actor: o.actor, Server: source.Forge(o.repository.URL), RetentionDays: in.ArtifactRetention,
		Repository: &source.Repository{Name: o.repository.Name, Ref: o.ref, DefaultBranch: o.repository.DefaultBranch, Head: o.tree.head},
		Given:      o.payload.Clone().Set("repository", expr.NewObject().Set("id", expr.Number(float64(o.repository.ID))).SetString("clone_url", o.repository.URL).Value()),
	}
	for _, c := range o.tree.workflows() {
		start := scheduler.Start{Mistake: c.mistake, Run: ledger.Run{
			Path: c.path, Event: o.name, Ref: o.ref, Head: o.tree.head, Actor: o.actor, Depth: o.depth, Notices: slices.Clone(o.notices),
		}}
		switch disabled := slices.ContainsFunc(known, func(w catalog.Workflow) bool { return w.Path == c.path && w.Disabled }); {
		case disabled || o.only != "" && o.only != c.path:
		case c.mistake != nil:
			if o.name == "push" {
				starts = append(starts, start)
			}
		case c.workflow.Event(o.name) != nil:
			on := c.workflow.Event(o.name)
			happened := local.For(ctx, on)
			happened.ChangedFiles = o.changes
			if _, matches := trigger.Match(on, happened); matches {
				start.Github = local.Context(happened, c.workflow, 0, 0)
				if start.Definition, start.Mistake = in.define(ctx, o.repository.ID, o.tree, o.trunk, c.path, &start.Run.Notices); start.Workflow == nil {
					start.Workflow = c.workflow // for its name
				}
				starts = append(starts, start)
			}
		}
	}
	if err == nil {
		err = ctx.Err() // which may have passed for a mistake
	}
	return starts, err
}
