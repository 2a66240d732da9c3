package job

import (
	"baton/internal/workflow"
	"baton/internal/workflow/action"
	"baton/internal/workflow/expr"
	"baton/internal/workflow/schema"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"path/filepath"
	"slices"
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
	// Notice is something about it that the user should know.
	Notice string
}

// task is a step with what it keeps from one stage to the next.
type task struct {
	*workflow.Step
	depth int
	// origin is the step's `uses`, with `$/` resolved.
	origin workflow.Reference
	// manifest is nil until the action is loaded, which for `./` is when the step is reached.
	manifest *action.Manifest
	dir      string
	// children are a composite action's steps, or a parallel group's members.
	children []*task
	// inner is a composite action's frame.
	inner   *frame
	state   *expr.Object
	postDue bool
}

func flattenTasks(tasks []*task) iter.Seq[*task] {
	return func(yield func(*task) bool) {
		for _, t := range tasks {
			group := []*task{t}
			if t.Kind == workflow.ParallelStep {
				group = t.children
			}
			for _, member := range group {
				if !yield(member) {
					return
				}
			}
		}
	}
}

// hasPre reports whether the action, or one inside it, has a pre stage.
func (t *task) hasPre() bool {
	return t.manifest != nil && (t.manifest.Entry[action.Pre] != "" || slices.ContainsFunc(t.children, (*task).hasPre))
}

// prepare makes the tasks for the steps of a file, and loads the actions that need no workspace.
func (r *runner) prepare(ctx context.Context, steps []*workflow.Step, holder workflow.Reference, depth int) ([]*task, error) {
	tasks := make([]*task, len(steps))
	errs := make([]error, len(steps))
	var loading sync.WaitGroup
	for i, step := range steps {
		t := &task{Step: step, depth: depth, origin: step.Uses.From(holder), state: expr.NewCaseSensitiveObject()}
		tasks[i] = t
		switch {
		case step.Kind == workflow.ParallelStep:
			t.children, errs[i] = r.prepare(ctx, step.Members, holder, depth)
		case step.Kind == workflow.UsesStep && t.origin.Place != workflow.InWorkspace && !IsCheckout(t.origin):
			if depth == 0 { // below, actions that use each other could multiply without bound
				loading.Go(func() { errs[i] = r.load(ctx, t) })
			} else if errs[i] = r.load(ctx, t); errs[i] != nil {
				return nil, errs[i]
			}
		}
	}
	loading.Wait()
	return tasks, cmp.Or(errs...)
}

// load finds an action and reads its manifest, and those of the actions inside it.
func (r *runner) load(ctx context.Context, t *task) (err error) {
	at := t.Root.Get("uses").Pos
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
	root := r.layout.Workspace
	if t.origin.Place != workflow.InWorkspace {
		if root, err = r.install(ctx, t.origin); err != nil {
			fault := Classify(err)
			fault.Location = at.String()
			return fault
		}
	}
	t.dir = filepath.Join(root, filepath.FromSlash(t.origin.Path))
	t.manifest, err = action.Load(r.sandbox.FS(t.dir), t.origin.FileName())
	if errors.Is(err, fs.ErrNotExist) {
		problem := schema.Problem{
			Pos:     at,
			Message: fmt.Sprintf("Cannot find action.yml, action.yaml or Dockerfile in '%s'", t.origin),
		}
		if entries, _ := fs.ReadDir(r.sandbox.FS(root), "."); len(entries) == 0 {
			problem.Hint = "run actions/checkout first, or write the path with $/, which needs no checkout"
		}
		return schema.Problems{problem}
	} else if err != nil {
		return err
	}
	t.children, err = r.prepare(ctx, t.manifest.Steps, t.origin, t.depth+1)
	return err
}

// install copies an action's repository into the sandbox, once per job.
func (r *runner) install(ctx context.Context, ref workflow.Reference) (string, error) {
	ref.Path = ""
	return r.installs.Do(ctx, ref, func() (string, error) {
		fetched, err := r.Actions.Fetch(r.lifetime, ref)
		if err != nil {
			return "", err
		}
		if fetched.Notice != "" {
			r.notice(fetched.Notice)
		}
		dir := filepath.Join(r.layout.Actions, "_self")
		if ref.Place == workflow.InRepository {
			dir = filepath.Join(r.layout.Actions, filepath.FromSlash(strings.ReplaceAll(ref.Repository+"/"+ref.Ref, "..", "_")))
			r.log(0, "", fmt.Sprintf("Using %s (%s)", ref, cmp.Or(fetched.Commit, fetched.Dir)))
		}
		return dir, r.sandbox.CopyIn(r.lifetime, fetched.Dir, dir)
	})
}

// schedulePost makes a task's post stage due, along with that of each composite action around it.
func (r *runner) schedulePost(t *task, f *frame) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for ; t != nil && !t.postDue; t, f = f.owner, f.enclosing {
		t.postDue, f.posts = true, append(f.posts, t)
	}
}
