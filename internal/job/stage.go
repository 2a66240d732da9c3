package job

import (
	"baton/internal/base/logs"
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"baton/internal/workflow"
	"baton/internal/workflow/action"
	"baton/internal/workflow/expr"
	"baton/internal/workflow/schema"
	"strings"
	"time"
)

// stage is the state of one execution of a step: its main stage, or an action's pre or post.
// It is also the scope of the step's expressions.
type stage struct {
	job *jobContexts
	// task is nil when the stage only serves as the scope of expressions that belong to no step.
	task   *task
	phase  action.Stage
	frame  *frame
	vars   *Variables
	record *record

	// steps is the frame's steps context or, in the background, a copy.
	steps *expr.Object
	// env holds the step's own `env`, over that of the steps around it.
	env     *expr.Object
	outputs *expr.Object

	// files is nil until fileSet is first called.
	files *fileSet
	// overrides win over all of the process's other variables.
	overrides []string
	// mounts is set only for a Docker action.
	mounts mounts
	// started is the command of the stage's process, once that has started.
	started *sandbox.Command

	timeout time.Duration
	// supposed replaces the job's status, to ask what a condition would say after a cancellation.
	supposed result.Conclusion
	// interruptible is set when cancelling the job stops the stage.
	interruptible bool
	skipped       bool
	// performed is set once the stage has begun its work. continue-on-error cannot rescue a mistake before that.
	performed bool
	// earlierAnnotations is how many annotations the job had when the stage began its work.
	earlierAnnotations int

	fault *result.Fault
	// outcome is the conclusion before continue-on-error.
	outcome, conclusion result.Conclusion
}

func newStage(job *jobContexts, t *task, phase action.Stage, f *frame, vars *Variables) *stage {
	return &stage{
		job:     job,
		task:    t,
		phase:   phase,
		frame:   f,
		vars:    vars,
		steps:   f.list.Results,
		env:     newEnv().Merge(f.env),
		outputs: expr.NewObject(),
	}
}

// displayName returns the stage's name for people, masked.
func (s *stage) displayName() string {
	name, err := s.task.step.Name.Eval(s)
	text := strings.TrimSpace(name.Text())
	if err != nil || text == "" {
		text = s.defaultName()
	}
	switch s.phase {
	case action.Pre:
		text = "Pre " + text
	case action.Post:
		text = "Post " + text
	case action.Main:
	}
	return shorten(logs.OneLine(s.record.hideText(text)), maxNameLength)
}

func (s *stage) defaultName() string {
	step := s.task.step
	switch step.Kind {
	case workflow.RunStep:
		script, _ := step.Run.Eval(s) // A mistake in the script is reported when it runs.
		firstLine, _, _ := strings.Cut(strings.TrimSpace(script.Text()), "\n")
		return "Run " + firstLine
	case workflow.UsesStep:
		return "Run " + step.Uses.String()
	case workflow.WaitStep:
		return "Wait"
	case workflow.WaitAllStep:
		if step.ID == implicitWait {
			return "Wait for all background steps"
		}
		return "Wait for all"
	case workflow.CancelStep:
		return "Cancel"
	default:
		return "Parallel group"
	}
}

// fileSet returns the stage's command files.
func (s *stage) fileSet() *fileSet {
	if s.files == nil {
		s.files = s.job.files.take()
	}
	return s.files
}

// saveState keeps a value for the later stages of the stage's action. A `run` step has no later stage.
func (s *stage) saveState(name, value string) {
	if s.task.step.Kind != workflow.UsesStep {
		return
	}
	kept := s.frame.progressOf(s.task)
	if kept.State == nil {
		kept.State = map[string]string{}
	}
	kept.State[name] = value
}

// trace logs a line that only ACTIONS_STEP_DEBUG asks for.
func (s *stage) trace(text string) {
	if s.job.facts.debug {
		s.record.aside(logs.DebugMarker, text)
	}
}

// mistake returns an error in the step's own definition.
func (s *stage) mistake(message, hint string) error {
	return schema.Problems{{Pos: s.task.step.Pos, Message: message, Hint: hint}}
}
