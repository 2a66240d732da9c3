package job

import (
	"baton/internal/workflow"
	"baton/internal/workflow/action"
	"baton/internal/workflow/expr"
	"baton/internal/workflow/schema"
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
)

// stepLoop runs the step that the job's progress names as the next, and moves the progress on.
type stepLoop struct {
	progress   *Progress
	job        *jobContexts
	stages     *lifecycle
	background *background
	top        *frame
	// tasks holds the job's steps. flat holds the same, with the members of each parallel group in place of the group.
	tasks, flat []*task
}

func newStepLoop(progress *Progress, job *jobContexts, stages *lifecycle) *stepLoop {
	return &stepLoop{
		progress:   progress,
		job:        job,
		stages:     stages,
		background: newBackground(stages, job.clock, &progress.Background),
		top:        newJobFrame(job.facts.spec, progress.Steps),
	}
}

// scope returns the scope of the job's own expressions.
func (l *stepLoop) scope() *stage { return l.stageOf(nil, action.Main) }

func (l *stepLoop) stageOf(t *task, phase action.Stage) *stage {
	return newStage(l.job, t, phase, l.top, l.progress.Variables)
}

// setUp does what comes before any step: it writes the event, evaluates the job's variables
// and defaults, and loads the actions that need no workspace.
func (l *stepLoop) setUp(ctx context.Context, loader *actionLoader) error {
	spec := l.job.facts.spec
	if err := writeEvent(l.job.space, l.job.facts.github); err != nil {
		return err
	}
	if l.progress.Next.Phase == PhaseSetUp {
		if err := evaluateJobEnv(spec, l.scope()); err != nil {
			return err
		}
		defaults, err := evaluateDefaults(spec, l.scope())
		if err != nil {
			return err
		}
		l.progress.Defaults = defaults
		l.progress.Next = Position{Phase: PhasePre}
	}

	tasks, err := loader.prepare(ctx, spec.Job.Steps, l.top.holder, 0)
	if err != nil {
		return err
	}
	l.tasks = tasks
	l.flat = flattenTasks(tasks)
	return loader.loadPending(ctx, l.flat, l.progress.Steps)
}

// eventFile is the name of the file that holds the event's payload.
const eventFile = "event.json"

func writeEvent(space *workspace, github *expr.Object) error {
	payload, err := github.Get("event").MarshalJSON()
	if err != nil {
		return fmt.Errorf("encode the event's payload: %w", err)
	}
	return space.writeFile(filepath.Join(space.layout.Event, eventFile), payload)
}

// evaluateDefaults evaluates `defaults.run`. The job's values win over the workflow's.
func evaluateDefaults(spec *Spec, scope expr.Scope) (RunDefaults, error) {
	var merged RunDefaults
	for _, defaults := range []*schema.Node{spec.Workflow.Defaults, spec.Job.Defaults} {
		run, err := defaults.Get("run").Eval(scope)
		if err != nil {
			return RunDefaults{}, err
		}
		merged.Shell = cmp.Or(run.Get("shell").Text(), merged.Shell)
		merged.Directory = cmp.Or(run.Get("working-directory").Text(), merged.Directory)
	}
	return merged, nil
}

// advance runs the next step or, if its phase has none left, moves to the next phase.
// Once ctx has ended, the steps that remain are neither run nor reported.
func (l *stepLoop) advance(ctx context.Context) {
	switch l.progress.Next.Phase {
	case PhasePre:
		l.advancePre(ctx)
	case PhaseMain:
		l.advanceMain(ctx)
	default:
		l.advancePost(ctx)
	}
}

func (l *stepLoop) advancePre(ctx context.Context) {
	next := &l.progress.Next
	if next.Index >= len(l.flat) || ctx.Err() != nil {
		*next = Position{Phase: PhaseMain}
		return
	}
	if t := l.flat[next.Index]; t.hasPre() {
		l.stages.run(ctx, l.stageOf(t, action.Pre))
	}
	next.Index++
}

func (l *stepLoop) advanceMain(ctx context.Context) {
	next := &l.progress.Next
	if next.Index >= len(l.tasks) || ctx.Err() != nil {
		if len(l.progress.Background) > 0 {
			l.dispatch(ctx, &task{step: &workflow.Step{Kind: workflow.WaitAllStep, ID: implicitWait}})
		}
		*next = Position{Phase: PhasePost}
		return
	}
	l.dispatch(ctx, l.tasks[next.Index])
	next.Index++
}

// implicitWait is the id of the wait that follows the last main step, if steps still run in the background.
const implicitWait = "__implicit-wait"

// dispatch runs the main stage of one of the job's own steps.
func (l *stepLoop) dispatch(ctx context.Context, t *task) {
	s := l.stageOf(t, action.Main)
	switch kind := t.step.Kind; {
	case kind == workflow.ParallelStep:
		var ids []string
		for _, member := range t.children {
			l.background.start(ctx, l.stageOf(member, action.Main))
			ids = append(ids, member.step.ID)
		}
		l.background.cover(s, ids)
	case kind == workflow.WaitAllStep:
		l.background.cover(s, slices.Clone(l.progress.Background))
	case kind == workflow.WaitStep, kind == workflow.CancelStep:
		l.background.cover(s, t.step.Targets)
	case t.step.Background:
		l.background.start(ctx, s)
	default:
		l.stages.run(ctx, s)
	}
}

func (l *stepLoop) advancePost(ctx context.Context) {
	post, pending := l.top.nextPost()
	if !pending || ctx.Err() != nil {
		l.progress.Next = Position{Phase: PhaseDone}
		return
	}
	l.stages.run(ctx, l.stageOf(findTask(l.flat, post.Step), action.Post))
	l.top.finishPost()
}
