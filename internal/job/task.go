package job

import (
	"baton/internal/workflow"
	"baton/internal/workflow/action"
	"slices"
)

// task is a step together with the action that it uses. It holds only what can be loaded again, and none of the job's progress.
type task struct {
	step *workflow.Step
	// depth is the number of composite actions around the step.
	depth int
	// origin is the step's `uses`, with `$/` resolved.
	origin workflow.Reference
	// manifest is nil until the action is loaded. An action in the workspace is loaded only when its step is reached.
	manifest *action.Manifest
	// dir is the action's folder in the sandbox.
	dir string
	// children are a composite action's steps, or a parallel group's members.
	children []*task
}

// hasPre reports whether the action, or one inside it, has a pre stage.
func (t *task) hasPre() bool {
	if t.manifest == nil {
		return false
	}
	return t.manifest.Entry[action.Pre] != "" || slices.ContainsFunc(t.children, (*task).hasPre)
}

// flattenTasks puts the members of each parallel group in place of the group.
func flattenTasks(tasks []*task) []*task {
	flat := make([]*task, 0, len(tasks))
	for _, t := range tasks {
		if t.step.Kind == workflow.ParallelStep {
			flat = append(flat, t.children...)
		} else {
			flat = append(flat, t)
		}
	}
	return flat
}

// findTask returns the task of the step with an id, or nil.
func findTask(tasks []*task, id string) *task {
	for _, t := range tasks {
		if t.step.ID == id {
			return t
		}
	}
	return nil
}
