package job

import (
	"baton/internal/engine/result"
	"baton/internal/workflow"
	"baton/internal/workflow/action"
	"cmp"
	"context"
	"slices"
	"strings"
)

const maxBackgroundSteps = 10

// background runs a job's main steps, and keeps track of those that it did not wait for.
type background struct {
	*runner
	top  *frame
	vars *variables
	// slots limits how many run at once. lastQueued makes the others take their turns in order.
	slots      chan struct{}
	lastQueued <-chan struct{}
	// uncovered are the steps that no wait or cancel has published yet, in the order of their start.
	uncovered []*detached
}

// detached is a step that works on private copies of the job's state.
type detached struct {
	*stage
	stop context.CancelCauseFunc
	done chan struct{}
}

func newBackground(r *runner, top *frame, vars *variables) *background {
	nobody := make(chan struct{})
	close(nobody)
	return &background{runner: r, top: top, vars: vars, slots: make(chan struct{}, maxBackgroundSteps), lastQueued: nobody}
}

func (b *background) dispatch(ctx context.Context, t *task) {
	switch {
	case t.Kind == workflow.ParallelStep:
		var ids []string
		for _, member := range t.children {
			b.start(ctx, member)
			ids = append(ids, member.ID)
		}
		b.cover(t, b.find(ids))
	case t.Kind == workflow.WaitAllStep:
		b.cover(t, slices.Clone(b.uncovered))
	case t.Kind == workflow.WaitStep, t.Kind == workflow.CancelStep:
		b.cover(t, b.find(t.Targets))
	case t.Background:
		b.start(ctx, t)
	default:
		b.runStage(ctx, b.newStage(t, action.Main, b.top, b.vars))
	}
}

func (b *background) start(ctx context.Context, t *task) {
	s := b.newStage(t, action.Main, b.top, b.vars)
	if !s.reach() {
		s.settle()
		s.publish()
		return
	}
	s.steps = b.top.steps.Clone()
	s.vars = b.vars.fork()
	ctx, stop := context.WithCancelCause(ctx)
	d := &detached{s, stop, make(chan struct{})}
	previous := b.lastQueued
	queued := make(chan struct{})
	b.uncovered = append(b.uncovered, d)
	b.lastQueued = queued
	go func() { // cover waits for done
		defer close(d.done)
		defer stop(nil)
		err := b.takeSlot(ctx, s, previous)
		close(queued)
		if err != nil {
			s.fault = Classify(err)
		} else {
			s.perform(ctx)
			<-b.slots
		}
		s.settle()
	}()
}

func (b *background) takeSlot(ctx context.Context, s *stage, previous <-chan struct{}) error {
	ctx, stop := s.stoppable(ctx)
	defer stop()
	select {
	case <-previous:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	select {
	case b.slots <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// find passes over steps that were skipped, ran in the foreground or are covered already.
func (b *background) find(ids []string) []*detached {
	var found []*detached
	for _, id := range ids {
		for _, d := range b.uncovered {
			if strings.EqualFold(d.task.ID, id) && !slices.Contains(found, d) {
				found = append(found, d)
			}
		}
	}
	return found
}

// cover runs a wait or a cancel: it lets all its targets end, then publishes them in order.
func (b *background) cover(t *task, targets []*detached) {
	s := b.newStage(t, action.Main, b.top, b.vars)
	s.record = b.newRecord(t.ID)
	s.record.Name = s.displayName()
	s.record.begin(false)
	if t.Kind == workflow.CancelStep {
		for _, d := range targets {
			d.stop(&result.Fault{Cause: result.CauseCancelled, Message: "Stopped by a cancel step"})
		}
	}
	var failure *result.Fault
	for _, d := range targets {
		<-d.done
		b.vars.publish(d.vars)
		d.publish()
		if d.conclusion == result.Failure {
			failure = cmp.Or(failure, d.fault)
		}
	}
	b.uncovered = slices.DeleteFunc(b.uncovered, func(d *detached) bool { return slices.Contains(targets, d) })
	// As on GitHub's runner, continue-on-error here does not keep the failure from the job.
	s.outcome = result.Success
	if failure != nil && t.Kind != workflow.CancelStep {
		s.outcome = result.Failure
	}
	s.conclusion = s.outcome
	s.record.end(s.outcome, s.conclusion, nil)
	s.publish()
}

// finish is the implicit wait after the last main step.
func (b *background) finish() {
	if len(b.uncovered) > 0 {
		b.cover(&task{Step: &workflow.Step{Kind: workflow.WaitAllStep, ID: implicitWait}}, slices.Clone(b.uncovered))
	}
}

const implicitWait = "__implicit-wait"
