package job

import (
	"baton/internal/engine/result"
	"baton/internal/workflow"
	"baton/internal/workflow/expr"
	"slices"
	"sync"
)

// frame is a list of steps while it runs: the job's own, or a composite action's during one of the action's stages.
// What must outlast that is in its StepList.
type frame struct {
	// mu guards the Actions and Posts of list, which background steps share with the foreground.
	mu     sync.Mutex
	list   *StepList
	inputs expr.Value
	// holder is the file that the steps are written in, against which `$/` is resolved.
	holder workflow.Reference

	// owner is the step that uses the composite action. It and the fields below are zero in the job's own frame.
	owner *task
	// enclosing is the frame that owner belongs to.
	enclosing *frame
	// env is what owner passes down to the action's steps.
	env *expr.Object
	// interruptible is set when cancelling the job stops the action.
	interruptible bool
	// fault is the first one among the action's steps.
	fault *result.Fault
}

func newJobFrame(spec *Spec, list *StepList) *frame {
	return &frame{list: list, inputs: spec.Contexts.Get("inputs"), holder: spec.Workflow.Location}
}

// isComposite reports whether the steps are a composite action's, rather than the job's own.
func (f *frame) isComposite() bool { return f.owner != nil }

// status returns what success() and failure() test. A composite action has a status of its own.
func (f *frame) status(job result.Conclusion) result.Conclusion {
	switch {
	case !f.isComposite(), f.interruptible && job == result.Cancelled:
		return job
	case f.fault != nil:
		return result.Failure
	}
	return result.Success
}

// progressOf returns what one of the frame's `uses` steps keeps between its stages. Only that step may touch it.
func (f *frame) progressOf(t *task) *ActionProgress {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.list.Actions == nil {
		f.list.Actions = map[string]*ActionProgress{}
	}
	kept := f.list.Actions[t.step.ID]
	if kept == nil {
		kept = &ActionProgress{}
		f.list.Actions[t.step.ID] = kept
	}
	return kept
}

// schedulePost makes the post stage of one of the frame's steps pending, along with that of each composite action around it.
func (f *frame) schedulePost(t *task) {
	post := PendingPost{Step: t.step.ID, Action: t.origin.String()}
	f.mu.Lock()
	if !slices.Contains(f.list.Posts, post) {
		f.list.Posts = append(f.list.Posts, post)
	}
	f.mu.Unlock()
	if f.isComposite() {
		f.enclosing.schedulePost(f.owner)
	}
}

// nextPost returns the post step to run next, and whether there is one. It stays pending until finishPost.
func (f *frame) nextPost() (PendingPost, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.list.Posts) == 0 {
		return PendingPost{}, false
	}
	return f.list.Posts[len(f.list.Posts)-1], true
}

// finishPost removes the post step that nextPost returned.
func (f *frame) finishPost() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.list.Posts = f.list.Posts[:len(f.list.Posts)-1]
}
