package job

import (
	"baton/internal/engine/result"
	"baton/internal/workflow"
	"context"
	"slices"
	"strings"
)

// maxBackgroundSteps is how many steps of a job may run in the background at once.
const maxBackgroundSteps = 10

// background runs the steps that the job does not wait for, until a wait or a cancel covers them.
type background struct {
	stages *lifecycle
	clock  *clock
	// slots limits how many steps run at once.
	slots chan struct{}
	// lastQueued is closed when the newest step has stopped waiting for a slot. It makes steps take their turns in order.
	lastQueued <-chan struct{}
	// uncovered is Progress.Background, and running holds the step of each id in it.
	uncovered *[]string
	running   map[string]*backgroundStep
}

// backgroundStep is a step that works on private copies of the job's variables and steps context.
type backgroundStep struct {
	stage *stage
	stop  context.CancelCauseFunc
	done  chan struct{}
}

func newBackground(stages *lifecycle, clock *clock, uncovered *[]string) *background {
	emptyQueue := make(chan struct{})
	close(emptyQueue)
	return &background{
		stages:     stages,
		clock:      clock,
		slots:      make(chan struct{}, maxBackgroundSteps),
		lastQueued: emptyQueue,
		uncovered:  uncovered,
		running:    map[string]*backgroundStep{},
	}
}

// start decides in the foreground whether a step runs, and then runs it in the background.
func (b *background) start(ctx context.Context, s *stage) {
	if !b.stages.reach(s) {
		b.stages.settle(s)
		b.stages.publish(s)
		return
	}
	s.steps = s.steps.Clone()
	s.vars = s.vars.fork()

	ctx, stop := context.WithCancelCause(ctx)
	done := make(chan struct{})
	id := s.task.step.ID
	b.running[id] = &backgroundStep{stage: s, stop: stop, done: done}
	*b.uncovered = append(*b.uncovered, id)

	previous := b.lastQueued
	queued := make(chan struct{})
	b.lastQueued = queued
	go func() { // The step that covers this one waits for done.
		defer close(done)
		defer stop(nil)
		err := b.takeSlot(ctx, s, previous)
		close(queued)
		if err != nil {
			s.fault = Classify(err)
		} else {
			b.stages.perform(ctx, s)
			<-b.slots
		}
		b.stages.settle(s)
	}()
}

// takeSlot waits for the previous step to leave the queue, and then for a free slot.
func (b *background) takeSlot(ctx context.Context, s *stage, previous <-chan struct{}) error {
	ctx, stop := b.clock.stoppable(ctx, s.interruptible)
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

// take removes the steps with the given ids from the uncovered ones, and returns them.
// It passes over steps that were skipped, ran in the foreground or are covered already.
func (b *background) take(ids []string) []*backgroundStep {
	var taken []*backgroundStep
	for _, id := range ids {
		i := slices.IndexFunc(*b.uncovered, func(other string) bool { return strings.EqualFold(other, id) })
		if i < 0 {
			continue
		}
		exactID := (*b.uncovered)[i]
		taken = append(taken, b.running[exactID])
		delete(b.running, exactID)
		*b.uncovered = slices.Delete(*b.uncovered, i, i+1)
	}
	return taken
}

// cover runs a wait or a cancel: it lets the steps with the given ids end, and publishes their results in that order.
func (b *background) cover(s *stage, ids []string) {
	s.record = b.stages.newRecord(s)
	s.record.step.Name = s.displayName()
	s.record.begin(false)

	targets := b.take(ids)
	isCancel := s.task.step.Kind == workflow.CancelStep
	if isCancel {
		for _, target := range targets {
			target.stop(&result.Fault{Cause: result.CauseCancelled, Message: "Stopped by a cancel step"})
		}
	}

	s.outcome = result.Success
	for _, target := range targets {
		<-target.done
		s.vars.publish(target.stage.vars)
		b.stages.publish(target.stage)
		if target.stage.conclusion == result.Failure && !isCancel {
			s.outcome = result.Failure
		}
	}
	// As on GitHub's runner, continue-on-error on this step does not keep the failure from the job.
	s.conclusion = s.outcome
	s.record.end(s.outcome, s.conclusion, nil)
	b.stages.publish(s)
}
