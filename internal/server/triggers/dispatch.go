package triggers

import (
	"baton/internal/base/logs"
	"baton/internal/base/usererr"
	"baton/internal/server/identity/secrets"
	"baton/internal/server/repos"
	"baton/internal/server/runs/scheduler"
	"baton/internal/server/runs/store"
	"baton/internal/source/event"
	"baton/internal/workflow"
	"baton/internal/workflow/expr"
	"baton/internal/workflow/trigger"
	"cmp"
	"context"
	"fmt"
	"time"
	"unicode/utf8"
)

// GitHub's limits on repository_dispatch.
const (
	maxEventType      = 100
	maxPayloadMembers = 10
	maxPayloadSize    = 65535
)

// refreshTimeout is how long a dispatch waits for the repository, before it settles for the mirror.
const refreshTimeout = 10 * time.Second

// refresh fetches a repository first, so that a dispatch just after a push runs what was pushed.
func (in *Intake) refresh(ctx context.Context, id int64) (r repos.Repository, notices []string, err error) {
	waiting, stop := context.WithTimeoutCause(ctx, refreshTimeout, fmt.Errorf("it took more than %v", refreshTimeout))
	defer stop()
	if err := in.Sync(waiting, id); err != nil {
		notices = []string{fmt.Sprintf("The repository could not be fetched, so this run is of the commit last seen: %.500s", logs.OneLine(err.Error()))}
	}
	r, err = repos.RepositoryByID(ctx, in.DB, id)
	return r, notices, err
}

// Dispatch starts a workflow, named by id, file or name, on a branch or a tag. It returns the run's id.
func (in *Intake) Dispatch(ctx context.Context, repositoryID int64, name, ref, actor string, given map[string]string) (int64, error) {
	repository, notices, err := in.refresh(ctx, repositoryID)
	if err != nil {
		return 0, err
	}
	w, err := repository.Workflow(ctx, in.DB, name)
	if err != nil || w.Disabled {
		return 0, cmp.Or(err, usererr.Invalid.Errorf("%s is disabled", w.Path))
	}
	o := occasion{
		repository: repository,
		name:       "workflow_dispatch",
		actor:      actor,
		only:       w.Path,
		notices:    notices,
		payload:    expr.NewObject().SetString("workflow", w.Path),
	}
	if err := in.locate(ctx, &o, ref); err != nil {
		return 0, err
	}
	starts, err := in.starts(ctx, o)
	if err != nil || len(starts) == 0 || starts[0].Mistake != nil {
		return 0, cmp.Or(err, o.whyNot(starts))
	}
	start := &starts[0]
	vars, err := in.Vault.Values(ctx, in.DB, secrets.Variables, secrets.Around(repository.Name)...)
	if err != nil {
		return 0, err
	}
	scope := expr.Contexts{Object: expr.NewObject().Set("github", start.Github.Value()).Set("vars", vars.Value())}
	if start.Inputs, err = trigger.Inputs(start.Workflow.Event(o.name), given, scope); err != nil {
		return 0, usererr.Invalid.Errorf("%.1000v", err)
	}
	event.ShowInputs(start.Github, start.Inputs)
	ids, err := in.Start(ctx, repository, nil, starts)
	if err != nil {
		return 0, err
	}
	return ids[0], nil
}

// DispatchEvent returns a workflow's workflow_dispatch on the default branch, as last fetched, or nil.
func (in *Intake) DispatchEvent(ctx context.Context, repository repos.Repository, path string) (*workflow.Event, error) {
	trunk, err := in.trunk(ctx, repository)
	if err != nil {
		return nil, err
	}
	for _, c := range trunk.workflows() {
		if c.path == path && c.workflow != nil {
			return c.workflow.Event("workflow_dispatch"), nil
		}
	}
	return nil, nil
}

// WorkflowText returns a file as it is on a branch or a tag, or with "" on the default branch.
func (in *Intake) WorkflowText(ctx context.Context, repository repos.Repository, path, ref string) (string, error) {
	o := occasion{repository: repository}
	if err := in.locate(ctx, &o, cmp.Or(ref, repository.DefaultRef())); err != nil {
		return "", err
	}
	text, ok := o.tree.texts[path]
	if !ok || !workflow.IsWorkflowFile(path) {
		return "", usererr.NotFound.Errorf("%s has no workflow %.200s", o.ref, path)
	}
	return text, nil
}

// locate gives an occasion its ref and its trees. A branch wins over a tag of the same name.
func (in *Intake) locate(ctx context.Context, o *occasion, name string) (err error) {
	var commit string
	for _, o.ref = range []string{name, "refs/heads/" + name, "refs/tags/" + name} {
		commit, err = o.repository.Tip(ctx, in.DB, o.ref)
		if commit != "" || err != nil {
			break
		}
	}
	if commit == "" {
		return cmp.Or(err, usererr.Invalid.Errorf("%s has no branch or tag '%.200s'", o.repository.Name, name))
	}
	o.tree, err = in.tree(ctx, o.repository.ID, commit)
	if err == nil {
		o.trunk, err = in.trunk(ctx, o.repository)
	}
	return err
}

func (o occasion) whyNot(starts []scheduler.Start) error {
	if len(starts) > 0 {
		return usererr.Invalid.Errorf("%v", starts[0].Mistake)
	}
	for _, c := range o.tree.workflows() {
		if c.path == o.only {
			return usererr.Invalid.Errorf("%v", cmp.Or(c.mistake, fmt.Errorf("%s does not have 'workflow_dispatch' under 'on' at %s", o.only, o.ref)))
		}
	}
	return usererr.Invalid.Errorf("%s has no %s", o.ref, o.only)
}

// Announce sends a repository_dispatch event, and returns the ids of the runs that it starts.
func (in *Intake) Announce(ctx context.Context, repositoryID int64, eventType, actor string, payload *expr.Object) ([]int64, error) {
	text, err := payload.Clone().MarshalJSON()
	switch {
	case eventType == "" || utf8.RuneCountInString(eventType) > maxEventType:
		return nil, usererr.Invalid.Errorf("event_type needs 1 to %d characters", maxEventType)
	case err != nil || payload.Len() > maxPayloadMembers || utf8.RuneCount(text) > maxPayloadSize:
		return nil, usererr.Invalid.Errorf("client_payload may have %d members, and %d characters", maxPayloadMembers, maxPayloadSize)
	}
	repository, notices, err := in.refresh(ctx, repositoryID)
	if err != nil {
		return nil, err
	}
	trunk, err := in.trunk(ctx, repository)
	if err != nil {
		return nil, err
	}
	o := onTrunk(repository, trunk, "repository_dispatch", actor,
		expr.NewObject().SetString("action", eventType).SetString("branch", repository.DefaultBranch).Set("client_payload", payload.Clone().Value()))
	o.notices = notices
	starts, err := in.starts(ctx, o)
	if err != nil {
		return nil, err
	}
	return in.Start(ctx, repository, nil, starts)
}

// Repeat completes a request to run something again, and makes it. The policy is today's; and
// for a whole run, or one that lacked some, so are the workflows of other repositories.
func (in *Intake) Repeat(ctx context.Context, repository repos.Repository, run store.Run, request scheduler.Rerun) error {
	trunk, err := in.trunk(ctx, repository)
	if err != nil {
		return err
	}
	var mistake error
	request.Policy, request.Unreadable = trunk.policy()
	if request.Wanted == nil || in.Incomplete(ctx, run.ID) {
		t, err := in.tree(ctx, repository.ID, run.Head.ID)
		if err != nil {
			return err
		}
		request.Definition, mistake = in.define(ctx, repository.ID, t, trunk, run.Path, new([]string))
	}
	if mistake != nil {
		return usererr.Invalid.Errorf("%v", mistake)
	}
	return in.Rerun(ctx, request)
}
