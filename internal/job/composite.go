package job

import (
	"baton/internal/workflow/action"
	"baton/internal/workflow/expr"
	"context"
)

// compositeActions runs the steps of composite actions.
type compositeActions struct {
	stages *lifecycle
	clock  *clock
}

// run runs the current stage of each of the action's steps that has one.
func (c *compositeActions) run(ctx context.Context, s *stage, inputs *expr.Object) error {
	kept := s.frame.progressOf(s.task)
	if kept.Steps == nil {
		kept.Steps = newStepList()
	}
	inner := &frame{
		list:          kept.Steps,
		inputs:        inputs.Value(),
		holder:        s.task.origin,
		owner:         s.task,
		enclosing:     s.frame,
		env:           s.env,
		interruptible: s.interruptible,
	}
	if s.phase == action.Post {
		c.runPosts(ctx, s, inner)
	} else {
		c.runInOrder(ctx, s, inner)
	}

	failure := c.failureOf(ctx, inner)
	if s.phase != action.Main {
		return failure
	}
	// An action that has failed still has outputs. Its failure matters more than a mistake in them.
	if err := setCompositeOutputs(s, inner); err != nil && failure == nil {
		return err
	}
	return failure
}

// runInOrder runs the pre or the main stages of the action's steps.
func (c *compositeActions) runInOrder(ctx context.Context, s *stage, inner *frame) {
	for _, child := range s.task.children {
		if ctx.Err() != nil {
			return
		}
		if s.phase == action.Main || child.hasPre() {
			c.stages.run(ctx, nestedStage(s, inner, child))
		}
	}
}

func (c *compositeActions) runPosts(ctx context.Context, s *stage, inner *frame) {
	for ctx.Err() == nil {
		post, pending := inner.nextPost()
		if !pending {
			return
		}
		c.stages.run(ctx, nestedStage(s, inner, findTask(s.task.children, post.Step)))
		inner.finishPost()
	}
}

// failureOf returns why the action's steps did not all succeed, or nil if they did.
func (c *compositeActions) failureOf(ctx context.Context, inner *frame) error {
	switch {
	case inner.fault != nil:
		return inner.fault
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case inner.interruptible:
		return context.Cause(c.clock.cancelled)
	}
	return nil
}

func setCompositeOutputs(s *stage, inner *frame) error {
	scope := nestedStage(s, inner, s.task)
	for name, output := range s.task.manifest.Outputs.Entries() {
		value, err := output.Get("value").Eval(scope)
		if err != nil {
			return err
		}
		s.outputs.SetString(name.Text(), value.Text())
	}
	return nil
}

// nestedStage returns a stage inside the composite action that outer runs.
func nestedStage(outer *stage, inner *frame, child *task) *stage {
	nested := newStage(outer.job, child, outer.phase, inner, outer.vars)
	nested.record = outer.record
	return nested
}
