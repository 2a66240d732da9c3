package triggers

import (
	"baton/internal/server/repos"
	"baton/internal/server/runs/scheduler"
	"baton/internal/server/runs/store"
	"baton/internal/source/event"
	"baton/internal/source/git"
	"baton/internal/storage/database"
	"baton/internal/workflow/expr"
	"baton/internal/workflow/trigger"
	"cmp"
	"context"
	"encoding/json"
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
	payload               *expr.Object
	delivered             bool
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

// start begins the runs that some occasions of one repository ask for, and returns their ids.
// The guard records their trigger as handled, in the same transaction. It may be nil.
func (s *Service) start(
	ctx context.Context, repository repos.Repository, guard func(*database.Tx) bool, occasions ...occasion,
) ([]int64, error) {
	starts, err := s.startsOf(ctx, occasions...)
	if err != nil {
		return nil, err
	}
	return s.scheduler.Start(ctx, repository, guard, starts)
}

// startsOf returns the runs that some occasions ask for.
func (s *Service) startsOf(ctx context.Context, occasions ...occasion) ([]scheduler.Start, error) {
	var starts []scheduler.Start
	for _, o := range occasions {
		o.untrusted = o.untrusted || o.isDependabots()
		known, err := o.repository.Workflows(ctx, s.db)
		if err != nil {
			return nil, err
		}
		local, err := s.localEvent(ctx, o)
		if err != nil {
			return nil, err
		}

		for _, file := range o.tree.workflows() {
			disabled := slices.ContainsFunc(known, func(w repos.Workflow) bool { return w.Path == file.path && w.Disabled })
			if disabled || o.onlyFile != "" && o.onlyFile != file.path {
				continue
			}
			if start, wanted := s.startOf(ctx, o, local, file); wanted {
				starts = append(starts, start)
			}
		}

		if o.changes != nil && o.changes.failure != nil {
			return nil, o.changes.failure
		}
		if err := ctx.Err(); err != nil { // A fetch that this has cut short would pass for the user's mistake.
			return nil, err
		}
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
	if o.repository.ForgeID != 0 {
		var err error
		local.API, err = s.forges.APIRoot(ctx, o.repository.ForgeID)
		if err != nil {
			return nil, err
		}
	}
	return local, nil
}

// startOf returns the run of one workflow file. It reports false if the occasion does not start that workflow.
func (s *Service) startOf(ctx context.Context, o occasion, local *event.Local, file workflowFile) (scheduler.Start, bool) {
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
	}
	if file.mistake != nil {
		// As on GitHub, a push gives a failed run for each file that is invalid. So does a pull request
		// for a file that it has broken, since it would otherwise pass for lack of a check.
		start.Mistake = file.mistake
		return start, o.event == "push" || o.event == "pull_request" && o.trunk.on(file.path, o.event) != nil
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

	start.Github = local.Context(happened, file.workflow, 0, 0)
	if o.untrusted {
		start.Github.SetString("secret_source", "None")
	}
	d := s.define(ctx, o.repository.ID, o.tree, o.trunk, file.path)
	start.Definition = d.definition
	start.Mistake = d.mistake
	start.Run.Notices = append(start.Run.Notices, d.notices...)
	if start.Definition.Workflow == nil { // A run that fails for a mistake still gets its workflow's name.
		start.Definition.Workflow = file.workflow
	}
	return start, true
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
