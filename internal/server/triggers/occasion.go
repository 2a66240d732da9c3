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
	"errors"
	"slices"
	"strings"
)

// serverActor is the actor of an event that no person is known to have caused.
const serverActor = "baton"

// occasion is an event, with the commit whose workflows it may start.
type occasion struct {
	repository repos.Repository
	// event is the name that workflows list under `on`.
	event      string
	ref, actor string
	// tree has the workflows, and trunk has the policy.
	tree, trunk *tree
	// payload is the whole payload if a forge has delivered it. Otherwise it is laid over what follows from the other fields.
	payload   *expr.Object
	delivered bool
	// payloadSize is set by startsOfOne. Each run stores a copy of the payload.
	payloadSize           int64
	pull                  *store.Pull
	untrusted, unapproved bool
	// onlyFile, if set, is the one workflow that the event is for.
	onlyFile string
	// changes is nil for an event that changes no files.
	changes *changedFiles
	// depth counts the runs that led to the event through workflow_run.
	depth   int
	notices []string
}

// changedFiles lists the files that an event has changed, but only when a path filter first asks for them.
type changedFiles struct {
	// list reports false if the files cannot be known, and then every path filter lets the event through.
	list func() (files []string, known bool)
	// failure is set if list could not get them this time. The event must then be handled again later.
	failure error
}

// onTrunk returns an event that belongs to no ref of its own, and so to the default branch.
func onTrunk(repository repos.Repository, trunk *tree, event, actor string, payload *expr.Object) occasion {
	return occasion{
		repository: repository,
		event:      event,
		ref:        repository.DefaultRef(),
		actor:      actor,
		tree:       trunk,
		trunk:      trunk,
		payload:    payload,
	}
}

// isDependabots reports whether the event is one of Dependabot's that GitHub would trust no more than a fork's.
func (o occasion) isDependabots() bool {
	const bot = "dependabot[bot]"
	switch {
	case o.actor != bot || o.repository.ForgeID == 0:
		return false
	case o.event == "pull_request_target":
		return o.payload.Value().At("pull_request", "user", "login").String() == bot
	case !o.delivered:
		// Polling knows only a commit's author, who is still Dependabot after a person has squashed and merged it.
		return strings.HasPrefix(o.ref, "refs/heads/dependabot/")
	}
	return o.pull != nil || slices.Contains([]string{"push", "create", "deployment", "deployment_status"}, o.event)
}

// startsOf returns the runs that some occasions ask for. Their memory is added to a share.
func (s *Service) startsOf(ctx context.Context, memory *share, occasions ...occasion) ([]scheduler.Start, error) {
	var all []scheduler.Start
	for _, o := range occasions {
		starts, err := s.startsOfOne(ctx, memory, o)
		if err != nil {
			return nil, err
		}
		if o.changes != nil && o.changes.failure != nil {
			return nil, o.changes.failure
		}
		if err := ctx.Err(); err != nil { // A fetch that this has cut short would pass for the user's mistake.
			return nil, err
		}
		all = append(all, starts...)
	}
	return all, nil
}

func (s *Service) startsOfOne(ctx context.Context, memory *share, o occasion) ([]scheduler.Start, error) {
	o.untrusted = o.untrusted || o.isDependabots()
	payload, _ := o.payload.MarshalJSON() // Plain data always encodes.
	o.payloadSize = int64(len(payload))
	known, err := o.repository.Workflows(ctx, s.db)
	if err != nil {
		return nil, err
	}
	local, err := s.localEvent(ctx, o)
	if err != nil {
		return nil, err
	}

	var starts []scheduler.Start
	for _, file := range o.tree.workflows() {
		disabled := slices.ContainsFunc(known, func(w repos.Workflow) bool { return w.Path == file.path && w.Disabled })
		if disabled || o.onlyFile != "" && o.onlyFile != file.path {
			continue
		}
		start, wanted := startOf(ctx, o, local, file)
		if !wanted {
			continue
		}
		if start.Mistake == nil {
			if err := s.addDefinition(ctx, memory, o, file, &start); err != nil {
				return nil, err
			}
		}
		starts = append(starts, start)
	}
	return starts, nil
}

// localEvent returns the occasion in the form from which its payload and its github context are made.
func (s *Service) localEvent(ctx context.Context, o occasion) (*event.Local, error) {
	local := &event.Local{
		Name:          o.event,
		Actor:         o.actor,
		Server:        cmp.Or(o.repository.ForgeURL, git.Forge(o.repository.URL)),
		Delivered:     o.delivered,
		RetentionDays: s.artifactRetention,
		Repository: &git.Repository{
			Name:          o.repository.AtForge().Name,
			Ref:           o.ref,
			DefaultBranch: o.repository.DefaultBranch,
			Head:          o.tree.head,
		},
		Given: o.payload.Clone(),
	}
	if !o.delivered {
		local.Given.Set("repository", factsOf(o.repository).Value())
	}
	if o.repository.ForgeID != 0 {
		var err error
		local.API, err = s.forges.APIRoot(ctx, o.repository.ForgeID)
		if err != nil {
			return nil, err
		}
	}
	return local, nil
}

// startOf returns the run of one workflow file, without its definition. It reports false if the occasion does not start it.
func startOf(ctx context.Context, o occasion, local *event.Local, file workflowFile) (scheduler.Start, bool) {
	start := scheduler.Start{
		Run: store.Run{
			Path:       file.path,
			Event:      o.event,
			Ref:        o.ref,
			Head:       o.tree.head,
			Actor:      o.actor,
			Depth:      o.depth,
			Notices:    slices.Clone(o.notices),
			Pull:       o.pull,
			Untrusted:  o.untrusted,
			Unapproved: o.unapproved,
		},
		Definition: scheduler.Definition{Workflow: file.outline}, // A run that fails for a mistake still gets its name.
		Mistake:    file.mistake,
	}
	// As on GitHub, a push gives a failed run for each file that is invalid. So does a pull request
	// for a file that it has broken, since it would otherwise pass for lack of a check.
	if file.mistake != nil && (o.event == "push" || o.event == "pull_request" && o.trunk.on(file.path, o.event) != nil) {
		return start, true
	}

	on := file.on(o.event)
	if on == nil {
		return scheduler.Start{}, false
	}
	happened := local.For(ctx, on)
	happened.ChangedFiles = nil // Only a local run can find them in a working tree.
	if o.changes != nil {
		happened.ChangedFiles = o.changes.list
	}
	if _, matches := trigger.Match(on, happened); !matches {
		return scheduler.Start{}, false
	}

	start.Github = local.Context(happened, file.outline, 0, 0)
	if o.untrusted {
		start.Github.SetString("secret_source", "None")
	}
	return start, true
}

// addDefinition loads the workflow of a run. If the event has no memory left for that, the run fails.
func (s *Service) addDefinition(ctx context.Context, memory *share, o occasion, file workflowFile, start *scheduler.Start) error {
	var d defined
	err := memory.take(ctx, o.payloadSize)
	if err == nil {
		d, err = s.define(ctx, memory, o, file)
	}
	if errors.Is(err, errEventTooLarge) {
		d = defined{mistake: err}
	} else if err != nil {
		return err
	}

	start.Definition = d.definition
	start.Mistake = d.mistake
	start.Run.Notices = append(start.Run.Notices, d.notices...)
	if start.Definition.Workflow == nil { // A run that fails for a mistake still gets its workflow's name.
		start.Definition.Workflow = file.outline
	}
	return nil
}

// factsOf returns the repository of a payload. One at a forge has the forge's ids, so that they are alike in every event.
func factsOf(r repos.Repository) *expr.Object {
	if r.Facts != nil {
		return r.Facts.Clone().SetString("default_branch", r.DefaultBranch)
	}
	return expr.NewObject().Set("id", expr.Number(float64(r.ID))).SetString("clone_url", r.URL)
}

// asValue converts one of the types of package githubjson into a part of a payload.
func asValue(described any) expr.Value {
	// Plain data always encodes, and decodes again.
	text, _ := json.Marshal(described)
	value, _ := expr.ParseJSON(string(text))
	return value
}
