package triggers

import (
	"baton/internal/base/logs"
	"baton/internal/base/usererr"
	"baton/internal/server/identity/secrets"
	"baton/internal/server/repos"
	"baton/internal/server/runs/scheduler"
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

// refresh fetches a repository, so that a dispatch just after a push runs what was pushed.
// If the fetch fails, the notices say so to the runs that start nonetheless.
func (s *Service) refresh(ctx context.Context, repositoryID int64) (r repos.Repository, notices []string, err error) {
	waiting, stop := context.WithTimeoutCause(ctx, refreshTimeout, fmt.Errorf("it took more than %v", refreshTimeout))
	defer stop()
	if failure := s.fetchAndIndex(waiting, repositoryID); failure != nil {
		const stale = "The repository could not be fetched, so this run is of the commit last seen: %.500s"
		notices = []string{fmt.Sprintf(stale, logs.OneLine(failure.Error()))}
	}
	r, err = repos.RepositoryByID(ctx, s.db, repositoryID)
	return r, notices, err
}

// WorkflowDispatch is a person's request for a run.
type WorkflowDispatch struct {
	RepositoryID int64
	// Workflow is an id, a file or a name. Ref is a branch or a tag.
	Workflow, Ref string
	Actor         string
	Inputs        map[string]string
}

// DispatchWorkflow starts a workflow that has workflow_dispatch, and returns the run's id.
func (s *Service) DispatchWorkflow(ctx context.Context, request WorkflowDispatch) (int64, error) {
	repository, notices, err := s.refresh(ctx, request.RepositoryID)
	if err != nil {
		return 0, err
	}
	w, err := repository.Workflow(ctx, s.db, request.Workflow)
	if err != nil {
		return 0, err
	}
	if w.Disabled {
		return 0, usererr.Invalid.Errorf("%s is disabled", w.Path)
	}

	o := occasion{
		repository: repository,
		event:      "workflow_dispatch",
		actor:      request.Actor,
		onlyFile:   w.Path,
		notices:    notices,
		payload:    expr.NewObject().SetString("workflow", w.Path),
	}
	o.ref, o.tree, err = s.readNamed(ctx, repository, request.Ref)
	if err != nil {
		return 0, err
	}
	o.trunk, err = s.readTrunk(ctx, repository)
	if err != nil {
		return 0, err
	}

	memory := s.newShare()
	defer memory.release()
	starts, err := s.startsOf(ctx, memory, o)
	switch {
	case err != nil:
		return 0, err
	case len(starts) == 0:
		return 0, o.whyNotDispatched()
	case starts[0].Mistake != nil:
		return 0, usererr.Invalid.Errorf("%v", starts[0].Mistake)
	}
	if err := s.setInputs(ctx, repository, &starts[0], request.Inputs); err != nil {
		return 0, err
	}
	ids, err := s.scheduler.Start(ctx, repository, nil, starts)
	if err != nil {
		return 0, err
	}
	return ids[0], nil
}

// whyNotDispatched explains why a workflow_dispatch asks for no run.
func (o occasion) whyNotDispatched() error {
	file, found := o.tree.file(o.onlyFile)
	switch {
	case !found:
		return usererr.Invalid.Errorf("%s has no %s", o.ref, o.onlyFile)
	case file.mistake != nil:
		return usererr.Invalid.Errorf("%v", file.mistake)
	default:
		return usererr.Invalid.Errorf("%s does not have 'workflow_dispatch' under 'on' at %s", o.onlyFile, o.ref)
	}
}

// setInputs checks the inputs of a workflow_dispatch, adds their defaults, and gives them to its run.
func (s *Service) setInputs(ctx context.Context, r repos.Repository, start *scheduler.Start, given map[string]string) error {
	vars, err := s.vault.Values(ctx, s.db, secrets.Variables, secrets.Around(r.Name)...)
	if err != nil {
		return err
	}
	scope := expr.Contexts{Object: expr.NewObject().Set("github", start.Github.Value()).Set("vars", vars.Value())}
	start.Inputs, err = trigger.Inputs(start.Definition.Workflow.Event("workflow_dispatch"), given, scope)
	if err != nil {
		return usererr.Invalid.Errorf("%.1000v", err)
	}
	event.ShowInputs(start.Github, start.Inputs)
	return nil
}

// readNamed returns the full name and the tree of a branch or a tag. A branch wins over a tag of the same name.
func (s *Service) readNamed(ctx context.Context, repository repos.Repository, name string) (string, *tree, error) {
	for _, ref := range []string{name, "refs/heads/" + name, "refs/tags/" + name} {
		commit, err := repository.Tip(ctx, s.db, ref)
		if err != nil {
			return "", nil, fmt.Errorf("find %s in %s: %w", ref, repository.Name, err)
		}
		if commit != "" {
			t, err := s.readTree(ctx, repository.ID, commit)
			return ref, t, err
		}
	}
	return "", nil, usererr.Invalid.Errorf("%s has no branch or tag '%.200s'", repository.Name, name)
}

// DispatchEvent returns what a workflow on the default branch, as last fetched, says under workflow_dispatch. It may be nil.
func (s *Service) DispatchEvent(ctx context.Context, repository repos.Repository, path string) (*workflow.Event, error) {
	trunk, err := s.readTrunk(ctx, repository)
	if err != nil {
		return nil, err
	}
	return trunk.on(path, "workflow_dispatch"), nil
}

// WorkflowText returns a workflow file as it is on a branch or a tag or, with "" for that, on the default branch.
func (s *Service) WorkflowText(ctx context.Context, repository repos.Repository, path, refName string) (string, error) {
	ref, t, err := s.readNamed(ctx, repository, cmp.Or(refName, repository.DefaultRef()))
	if err != nil {
		return "", err
	}
	text, found := t.texts[path]
	if !found || !workflow.IsWorkflowFile(path) {
		return "", usererr.NotFound.Errorf("%s has no workflow %.200s", ref, path)
	}
	return text, nil
}

// RepositoryDispatch is an event that a program outside sends to a repository.
type RepositoryDispatch struct {
	RepositoryID     int64
	EventType, Actor string
	// ClientPayload may be nil.
	ClientPayload *expr.Object
}

func (d RepositoryDispatch) check() error {
	if d.EventType == "" || utf8.RuneCountInString(d.EventType) > maxEventType {
		return usererr.Invalid.Errorf("event_type needs 1 to %d characters", maxEventType)
	}
	text, err := d.ClientPayload.Clone().MarshalJSON()
	if err != nil || d.ClientPayload.Len() > maxPayloadMembers || utf8.RuneCount(text) > maxPayloadSize {
		return usererr.Invalid.Errorf("client_payload may have %d members, and %d characters", maxPayloadMembers, maxPayloadSize)
	}
	if _, err := expr.ParseJSON(string(text)); err != nil {
		return usererr.Malformed.Errorf("in client_payload, %v", err)
	}
	return nil
}

// DispatchRepository sends a repository_dispatch event, and returns the ids of the runs that it starts.
func (s *Service) DispatchRepository(ctx context.Context, request RepositoryDispatch) ([]int64, error) {
	if err := request.check(); err != nil {
		return nil, err
	}
	repository, notices, err := s.refresh(ctx, request.RepositoryID)
	if err != nil {
		return nil, err
	}
	trunk, err := s.readTrunk(ctx, repository)
	if err != nil {
		return nil, err
	}

	payload := expr.NewObject().
		SetString("action", request.EventType).
		SetString("branch", repository.DefaultBranch).
		Set("client_payload", request.ClientPayload.Clone().Value())
	o := onTrunk(repository, trunk, "repository_dispatch", request.Actor, payload)
	o.notices = notices
	memory := s.newShare()
	defer memory.release()
	starts, err := s.startsOf(ctx, memory, o)
	if err != nil {
		return nil, err
	}
	return s.scheduler.Start(ctx, repository, nil, starts)
}
