package job

import (
	"baton/internal/base/logs"
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"baton/internal/workflow"
	"baton/internal/workflow/action"
	"baton/internal/workflow/expr"
	"baton/internal/workflow/schema"
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"
)

// frame is a list of steps in progress: the job's own, or a composite action's.
type frame struct {
	steps  *expr.Object
	inputs expr.Value
	// holder is the file that the steps are written in, against which `$/` is resolved.
	holder workflow.Reference
	// posts are the tasks whose post stage is due, in the order in which they began.
	posts []*task

	// The rest is for a composite action.
	owner *task
	// enclosing is the frame that owner belongs to.
	enclosing *frame
	// env is what the step that uses the action passes down.
	env *expr.Object
	// interruptible is set when cancelling the job stops the action.
	interruptible bool
	fault         *result.Fault
}

// status is what success() and failure() test: in a composite action, its own.
func (f *frame) status(job result.Conclusion) result.Conclusion {
	switch {
	case f.owner == nil, f.interruptible && job == result.Cancelled:
		return job
	case f.fault != nil:
		return result.Failure
	}
	return result.Success
}

// stage is one execution of a step: its main stage, or an action's pre or post.
type stage struct {
	*runner
	// task is nil when the stage only serves as the scope of the job's own expressions.
	task   *task
	phase  action.Stage
	frame  *frame
	vars   *variables
	record *record
	// files is nil until fileSet is first called.
	files *fileSet

	// steps is the frame's steps context or, in the background, a copy.
	steps   *expr.Object
	env     *expr.Object
	outputs *expr.Object
	// overrides win over all of the process's other variables.
	overrides []string
	// mounts is set for a Docker action, and started once a process has.
	mounts  []mount
	started *sandbox.Command
	timeout time.Duration
	// supposed replaces the job's status, to ask what a condition would say after a cancellation.
	supposed      result.Conclusion
	interruptible bool
	skipped       bool
	// performed is set once the stage got past evaluating its keys, which continue-on-error cannot rescue.
	performed bool
	fault     *result.Fault
	// outcome is the conclusion before continue-on-error.
	outcome, conclusion result.Conclusion
	// earlierAnnotations is how many the job had when the stage began its work.
	earlierAnnotations int
}

func (r *runner) newStage(t *task, phase action.Stage, f *frame, vars *variables) *stage {
	return &stage{
		runner:  r,
		task:    t,
		phase:   phase,
		frame:   f,
		vars:    vars,
		steps:   f.steps,
		env:     newEnv().Merge(f.env),
		outputs: expr.NewObject(),
	}
}

// runStage runs a stage in the foreground, from its condition to its conclusion.
func (r *runner) runStage(ctx context.Context, s *stage) {
	if s.reach() {
		s.perform(ctx)
	}
	s.settle()
	s.publish()
}

// reach evaluates what decides whether and how the stage runs, and reports whether it does.
func (s *stage) reach() bool {
	if s.frame.owner == nil {
		s.record = s.newRecord(s.task.ID)
	}
	// GitHub evaluates env first, so a mistake in it fails a step that would have been skipped.
	err := evalInto(s.env, s.task.Env, s)
	if s.frame.owner == nil {
		s.record.Name = s.displayName()
	}
	if err == nil {
		err = s.decide()
	}
	if err != nil {
		s.fault = Classify(err)
	}
	return err == nil && !s.skipped
}

func (s *stage) decide() error {
	condition := s.task.If
	if s.phase != action.Main {
		condition = s.task.manifest.Condition[s.phase]
	}
	s.skipped = s.lost.Load()
	if s.skipped {
		return nil
	}
	alreadyCancelled := s.cancelled.Err() != nil
	wanted, err := condition.Test(s)
	s.skipped = !wanted && err == nil
	if !wanted {
		return err
	}
	s.supposed = result.Cancelled
	carriesOn, _ := condition.Test(s)
	s.supposed = ""
	s.interruptible = !alreadyCancelled && (!carriesOn || s.task.Background)

	const maxMinutes = 5 * 24 * 60
	timeout, err := s.task.Timeout.Eval(s)
	if n := timeout.Value().Number(); n > 0 {
		s.timeout = minutes(min(n, maxMinutes))
	}
	return err
}

func (s *stage) displayName() string {
	name, err := s.task.Name.Eval(s)
	text := strings.TrimSpace(name.Text())
	if err != nil || text == "" {
		text = s.defaultName()
	}
	return logs.OneLine(s.hideText([...]string{action.Pre: "Pre ", action.Post: "Post "}[s.phase] + text))
}

func (s *stage) defaultName() string {
	switch s.task.Kind {
	case workflow.RunStep:
		script, _ := s.task.Run.Eval(s) // perform reports a mistake in it
		first, _, _ := strings.Cut(strings.TrimSpace(script.Text()), "\n")
		return "Run " + first
	case workflow.UsesStep:
		return "Run " + s.task.Uses.String()
	case workflow.WaitStep:
		return "Wait"
	case workflow.WaitAllStep:
		if s.task.ID == implicitWait {
			return "Wait for all background steps"
		}
		return "Wait for all"
	case workflow.CancelStep:
		return "Cancel"
	default:
		return "Parallel group"
	}
}

// perform does the stage's work.
func (s *stage) perform(ctx context.Context) {
	s.performed = true
	s.earlierAnnotations = s.countAnnotations()
	if s.frame.owner == nil {
		s.record.begin(s.task.Background && s.phase == action.Main)
	}
	for s.attempt(ctx); s.wantsRetry(ctx); {
		s.attempt(ctx)
	}
}

func (s *stage) attempt(ctx context.Context) {
	if s.timeout > 0 {
		var stop func()
		ctx, stop = context.WithTimeoutCause(ctx, s.timeout, &result.Fault{
			Cause:   result.CauseTimeout,
			Message: fmt.Sprintf("The step ran past its limit of %v", s.timeout),
			Advice:  "raise the step's timeout-minutes, or find what hangs",
		})
		defer stop()
	}
	var err error
	if s.task.Kind == workflow.RunStep {
		err = s.runScript(ctx)
	} else {
		err = s.runAction(ctx)
	}
	if err != nil {
		s.comparison.failStep(s.record.Number)
		s.fault = Classify(err)
		if s.fault.SandboxLost && s.mounts != nil {
			s.fault.SandboxLost = false // only the action's own container is
		} else if s.fault.SandboxLost {
			s.lost.Store(true)
		}
	}
}

// stoppable returns the context for work that a cancellation of the job should stop.
func (s *stage) stoppable(ctx context.Context) (context.Context, func()) {
	if s.interruptible {
		return s.untilCancelled(ctx)
	}
	return ctx, func() {}
}

// conclusions returns the stage's outcome, and its conclusion after continue-on-error.
func (s *stage) conclusions() (outcome, conclusion result.Conclusion) {
	if s.skipped {
		return result.Skipped, result.Skipped
	}
	outcome = conclusionOf(s.fault)
	if outcome == result.Failure && s.performed && !s.fault.SandboxLost {
		switch tolerant, err := s.task.ContinueOnError.Eval(s); {
		case err != nil:
			s.record.report(result.Error, err.Error())
		case tolerant.True():
			return outcome, result.Success
		}
	}
	return outcome, outcome
}

// settle reports how the stage ended. A fault is logged where it first appears, and never again above.
func (s *stage) settle() {
	s.outcome, s.conclusion = s.conclusions()
	if fault := s.fault; fault != nil && fault.Step == "" {
		fault.Step = s.record.Name
		if len(fault.Evidence) == 0 {
			fault.Evidence = s.record.lastLines()
		}
		fault.Location = cmp.Or(fault.Location, s.task.Pos.String())
		marker := logs.ErrorMarker
		if fault.Cause == result.CauseCancelled || s.echoes(fault) {
			marker = ""
		}
		s.log(s.record.Number, marker, describe(fault))
	}
	if s.outcome != s.conclusion {
		s.tolerate()
		s.remember(fmt.Sprintf("Step '%s' failed, and continue-on-error tolerated it: %s", s.record.Name, s.fault.Message))
	}
	if s.frame.owner == nil {
		s.record.end(s.outcome, s.conclusion, s.fault)
	}
}

// echoes reports whether a fault only follows from the job's: a full disk fails clean-up steps too, and a lost sandbox background ones.
func (r *runner) echoes(fault *result.Fault) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	first := r.report.Fault
	return first != nil && first.Cause == fault.Cause && (fault.Cause == result.CauseExecutor || fault.Cause == result.CauseDiskFull || fault.SandboxLost)
}

// publish makes the stage's result visible to the steps after it.
func (s *stage) publish() {
	if s.phase == action.Main && s.task.HasOwnID() {
		s.frame.steps.Set(s.task.ID, expr.NewObject().
			Set("outputs", s.outputs.Value()).
			SetString("outcome", string(s.outcome)).
			SetString("conclusion", string(s.conclusion)).Value())
	}
	switch {
	case s.fault == nil, s.conclusion == result.Success:
	case s.frame.owner != nil:
		s.frame.fault = cmp.Or(s.frame.fault, s.fault)
	case s.conclusion == result.Failure || s.fault.OfJob: // what a cancel step stopped does not touch the job's result
		if s.blame(s.fault) {
			s.examine()
		}
	}
}

// mistake is an error in the step's own definition.
func (s *stage) mistake(message, hint string) error {
	return schema.Problems{{Pos: s.task.Pos, Message: message, Hint: hint}}
}
