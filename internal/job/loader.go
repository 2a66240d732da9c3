package job

import (
	"baton/internal/base/notify"
	"baton/internal/base/once"
	"baton/internal/engine/result"
	"baton/internal/workflow"
	"baton/internal/workflow/action"
	"baton/internal/workflow/schema"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"
)

// maxActionDepth is how deep GitHub lets composite actions nest.
const maxActionDepth = 9

// Actions finds the repositories that hold actions.
type Actions interface {
	Fetch(ctx context.Context, ref workflow.Reference) (Fetched, error)
}

// Fetched is the whole repository of a reference.
type Fetched struct {
	// Dir is on the runner's machine, and is only read.
	Dir    string
	Commit string
	// Notice is something about the repository that the user should know.
	Notice string
}

// actionLoader copies actions into the sandbox, and reads their manifests.
type actionLoader struct {
	actions Actions
	space   *workspace
	log     *jobLog
	report  *reporter
	// lifetime bounds the copying, which steps share and so must not cancel.
	lifetime context.Context
	// installs holds the folder of each repository that is in the sandbox.
	installs once.Group[workflow.Reference, string]
}

// wait returns when no copying is under way.
func (l *actionLoader) wait() { l.installs.Wait() }

// prepare makes the tasks for the steps of a file, and loads the actions that need no workspace.
// If several fail to load, it returns the error of the first.
func (l *actionLoader) prepare(
	ctx context.Context, steps []*workflow.Step, holder workflow.Reference, depth int,
) ([]*task, error) {
	tasks := make([]*task, len(steps))
	errs := make([]error, len(steps))
	var loading sync.WaitGroup
	for i, step := range steps {
		t := &task{step: step, depth: depth, origin: step.Uses.From(holder)}
		tasks[i] = t
		loadsEarly := step.Kind == workflow.UsesStep && t.origin.Place != workflow.InWorkspace && !IsCheckout(t.origin)
		switch {
		case step.Kind == workflow.ParallelStep:
			t.children, errs[i] = l.prepare(ctx, step.Members, holder, depth)
		case loadsEarly && depth == 0:
			loading.Go(func() { errs[i] = notify.Contain(func() error { return l.load(ctx, t) }) })
		case loadsEarly:
			// Nested actions load one at a time, since actions that use each other could multiply without bound.
			if err := l.load(ctx, t); err != nil {
				return nil, err
			}
		}
	}
	loading.Wait()
	for _, err := range errs {
		if err != nil {
			return nil, err
		}
	}
	return tasks, nil
}

// loadPending loads the actions of a list's pending post steps, and of those inside composite actions.
// It has work to do only in a job that goes on from an earlier try, whose steps had loaded them.
func (l *actionLoader) loadPending(ctx context.Context, tasks []*task, list *StepList) error {
	for _, post := range list.Posts {
		t := findTask(tasks, post.Step)
		if t == nil || t.origin.String() != post.Action {
			return &result.Fault{
				Cause:   result.CauseConfig,
				Message: fmt.Sprintf("The post step of %s is pending, but no step '%s' uses that action", post.Action, post.Step),
			}
		}
		if t.manifest == nil {
			if err := l.load(ctx, t); err != nil {
				return err
			}
		}
		if kept := list.Actions[post.Step]; kept != nil && kept.Steps != nil {
			if err := l.loadPending(ctx, t.children, kept.Steps); err != nil {
				return err
			}
		}
	}
	return nil
}

// load finds an action and reads its manifest, and those of the actions inside it.
func (l *actionLoader) load(ctx context.Context, t *task) error {
	at := t.step.Root.Get("uses").Pos
	if t.depth > maxActionDepth {
		return schema.Problems{{
			Pos:     at,
			Message: fmt.Sprintf("Composite actions are nested more than %d deep", maxActionDepth),
			Hint:    "does one use itself?",
		}}
	}
	if t.origin.Place == workflow.InImage {
		t.manifest = &action.Manifest{Using: action.Docker, Image: t.origin.String()}
		return nil
	}

	root, err := l.rootOf(ctx, t.origin)
	if err != nil {
		fault := Classify(err)
		fault.Location = at.String()
		return fault
	}
	t.dir = filepath.Join(root, filepath.FromSlash(t.origin.Path))
	t.manifest, err = action.Load(l.space.box.FS(t.dir), t.origin.FileName())
	if errors.Is(err, fs.ErrNotExist) {
		return l.missingManifest(t.origin, root, at)
	}
	if err != nil {
		return err
	}
	t.children, err = l.prepare(ctx, t.manifest.Steps, t.origin, t.depth+1)
	return err
}

func (l *actionLoader) missingManifest(origin workflow.Reference, root string, at schema.Pos) error {
	problem := schema.Problem{
		Pos:     at,
		Message: fmt.Sprintf("Cannot find action.yml, action.yaml or Dockerfile in '%s'", origin),
	}
	if entries, _ := fs.ReadDir(l.space.box.FS(root), "."); len(entries) == 0 {
		problem.Hint = "run actions/checkout first, or write the path with $/, which needs no checkout"
	}
	return schema.Problems{problem}
}

// rootOf returns the sandbox's folder of the repository that holds an action. Each repository is copied there once.
func (l *actionLoader) rootOf(ctx context.Context, ref workflow.Reference) (string, error) {
	if ref.Place == workflow.InWorkspace {
		return l.space.layout.Workspace, nil
	}
	ref.Path = ""
	return l.installs.Do(ctx, ref, func() (string, error) { return l.install(ref) })
}

func (l *actionLoader) install(ref workflow.Reference) (string, error) {
	fetched, err := l.actions.Fetch(l.lifetime, ref)
	if err != nil {
		return "", err
	}
	if fetched.Notice != "" {
		l.report.notice(fetched.Notice)
	}
	folder := "_self"
	if ref.Place == workflow.InRepository {
		folder = filepath.FromSlash(strings.ReplaceAll(ref.Repository+"/"+ref.Ref, "..", "_"))
		l.log.say(noStep, "", fmt.Sprintf("Using %s (%s)", ref, cmp.Or(fetched.Commit, fetched.Dir)))
	}
	dir := filepath.Join(l.space.layout.Actions, folder)
	if err := l.space.box.CopyIn(l.lifetime, fetched.Dir, dir); err != nil {
		return "", err
	}
	return dir, nil
}
