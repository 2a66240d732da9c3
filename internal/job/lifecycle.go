package job

import (
	"baton/internal/base/logs"
	"baton/internal/base/notify"
	"baton/internal/engine/result"
	"baton/internal/workflow"
	"baton/internal/workflow/action"
	"baton/internal/workflow/expr"
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
)

// maxStepMinutes caps a step's timeout-minutes at five days.
const maxStepMinutes = 5 * 24 * 60

// lifecycle takes a stage from its condition to its conclusion, in four moves: reach, perform, settle and publish.
type lifecycle struct {
	clock    *clock
	log      *jobLog
	report   *reporter
	scripts  *scripts
	actions  *actionSteps
	debug    *debugShell
	examiner *examiner
	// sandboxLost is set once the sandbox is gone. Every later stage is then skipped.
	sandboxLost atomic.Bool
}

// run runs a stage in the foreground.
func (l *lifecycle) run(ctx context.Context, s *stage) {
	if l.reach(s) {
		l.perform(ctx, s)
	}
	l.settle(s)
	l.publish(s)
}

// newRecord adds one of the job's own stages to the steps that users see.
func (l *lifecycle) newRecord(s *stage) *record {
	return &record{
		step:        l.report.addStep(),
		stepID:      s.task.step.ID,
		log:         l.log,
		job:         l.report,
		annotations: map[result.Severity]int{},
	}
}

// reach evaluates what decides whether and how the stage runs, and reports whether it does.
func (l *lifecycle) reach(s *stage) bool {
	if !s.frame.isComposite() {
		s.record = l.newRecord(s)
	}
	// GitHub evaluates env first, so a mistake in it fails a step that would have been skipped.
	envErr := evalInto(s.env, s.task.step.Env, s)
	if !s.frame.isComposite() {
		s.record.step.Name = s.displayName() // Even a step that fails here needs its name.
	}
	if envErr != nil {
		s.fault = Classify(envErr)
		return false
	}
	if err := l.decide(s); err != nil {
		s.fault = Classify(err)
		return false
	}
	return !s.skipped
}

// decide sets whether the stage is skipped, whether a cancellation stops it, and its timeout.
func (l *lifecycle) decide(s *stage) error {
	if l.sandboxLost.Load() {
		s.skipped = true
		return nil
	}
	condition := s.task.step.If
	if s.phase != action.Main {
		condition = s.task.manifest.Condition[s.phase]
	}
	alreadyCancelled := l.clock.isCancelled()
	wanted, err := condition.Test(s)
	if err != nil {
		return err
	}
	if !wanted {
		s.skipped = true
		return nil
	}

	s.supposed = result.Cancelled
	carriesOn, _ := condition.Test(s) // A condition that cannot be evaluated then does not carry on.
	s.supposed = ""
	s.interruptible = !alreadyCancelled && (!carriesOn || s.task.step.Background)

	timeout, err := s.task.step.Timeout.Eval(s)
	if err != nil {
		return err
	}
	if n := timeout.Value().Number(); n > 0 {
		s.timeout = minutes(min(n, maxStepMinutes))
	}
	return nil
}

// perform does the stage's work, and does it again for as long as the user asks from the debug shell.
func (l *lifecycle) perform(ctx context.Context, s *stage) {
	s.performed = true
	s.earlierAnnotations = l.report.countAnnotations()
	if !s.frame.isComposite() {
		s.record.begin(s.task.step.Background && s.phase == action.Main)
	}
	for {
		if err := notify.Contain(func() error { return l.work(ctx, s) }); err != nil {
			l.fail(s, err)
		}
		if !l.debug.wantsRetry(ctx, s) {
			return
		}
	}
}

// work runs the stage's script or action once, within the step's timeout.
func (l *lifecycle) work(ctx context.Context, s *stage) error {
	if s.timeout > 0 {
		var stop func()
		ctx, stop = context.WithTimeoutCause(ctx, s.timeout, &result.Fault{
			Cause:   result.CauseTimeout,
			Message: fmt.Sprintf("The step ran past its limit of %v", s.timeout),
			Advice:  "raise the step's timeout-minutes, or find what hangs",
		})
		defer stop()
	}
	if s.task.step.Kind == workflow.RunStep {
		return l.scripts.run(ctx, s)
	}
	return l.actions.run(ctx, s)
}

// fail makes the error of the stage's work its fault.
func (l *lifecycle) fail(s *stage, err error) {
	l.log.comparison.failStep(s.record.step.Number)
	s.fault = Classify(err)
	if s.mounts != nil {
		s.fault.SandboxLost = false // A Docker action can lose only its own container.
	}
	if s.fault.SandboxLost {
		l.sandboxLost.Store(true)
	}
}

// settle reports how the stage ended.
func (l *lifecycle) settle(s *stage) {
	s.outcome = conclusionOf(s.fault)
	if s.skipped {
		s.outcome = result.Skipped
	}
	s.conclusion = s.outcome
	tolerated := isTolerated(s)
	if tolerated {
		s.conclusion = result.Success
	}

	// A fault is logged where it first appears, and not again by the composite actions around that step.
	if s.fault != nil && s.fault.Step == "" {
		l.announceFault(s)
	}
	if tolerated {
		setAsideFailure(s, l.report)
		const notice = "Step '%s' failed, and continue-on-error tolerated it: %s"
		l.report.remember(fmt.Sprintf(notice, s.record.step.Name, s.fault.Message))
	}
	if !s.frame.isComposite() {
		s.record.end(s.outcome, s.conclusion, s.fault)
	}
}

// isTolerated reports whether continue-on-error turns the stage's failure into a success.
func isTolerated(s *stage) bool {
	if s.outcome != result.Failure || !s.performed || s.fault.SandboxLost {
		return false
	}
	tolerant, err := s.task.step.ContinueOnError.Eval(s)
	if err != nil {
		s.record.report(result.Error, err.Error())
		return false
	}
	return tolerant.True()
}

// announceFault ties the stage's fault to its step, and logs it.
func (l *lifecycle) announceFault(s *stage) {
	fault := s.fault
	fault.Step = s.record.step.Name
	if len(fault.Evidence) == 0 {
		fault.Evidence = s.record.lastLines()
	}
	fault.Location = cmp.Or(fault.Location, s.task.step.Pos.String())

	marker := logs.ErrorMarker
	if fault.Cause == result.CauseCancelled || l.report.isEcho(fault) {
		marker = ""
	}
	s.record.aside(marker, describe(fault))
}

// publish makes the stage's result visible to the steps after it.
func (l *lifecycle) publish(s *stage) {
	if s.phase == action.Main && s.task.step.HasOwnID() {
		entry := expr.NewObject().
			Set("outputs", s.outputs.Value()).
			SetString("outcome", string(s.outcome)).
			SetString("conclusion", string(s.conclusion))
		s.frame.list.Results.Set(s.task.step.ID, entry.Value())
	}
	if s.fault == nil || s.conclusion == result.Success {
		return
	}
	if s.frame.isComposite() {
		if s.frame.fault == nil {
			s.frame.fault = s.fault
		}
		return
	}
	// A step that a cancel step has stopped does not touch the job's result.
	decidesJob := s.conclusion == result.Failure || s.fault.OfJob
	if decidesJob && l.report.blame(s.fault) {
		l.examiner.examine(s)
	}
}
