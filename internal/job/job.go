// Package job runs one job's steps in a sandbox. What a step means is written
// here, once, for every executor.
package job

import (
	"baton/internal/base/filetree"
	"baton/internal/base/logs"
	"baton/internal/base/mask"
	"baton/internal/base/once"
	"baton/internal/engine/diagnose"
	"baton/internal/engine/plan"
	"baton/internal/engine/result"
	"baton/internal/job/problemmatcher"
	"baton/internal/sandbox"
	"baton/internal/workflow"
	"baton/internal/workflow/action"
	"baton/internal/workflow/expr"
	"baton/internal/workflow/schema"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Spec is a job that is ready to run.
type Spec struct {
	// ID is unique among the jobs of a coordinator.
	ID       int
	Workflow *workflow.Workflow
	Job      *workflow.Job
	// Leg is a copy of what the planner decided.
	Leg plan.Leg
	// Contexts holds github, vars, inputs, needs, strategy and matrix.
	Contexts *expr.Object
	Secrets  *expr.Object
	// Masks are hidden in addition to Secrets.
	Masks []string
	// Exact is set on a server, where the source is commits and not a working tree.
	Exact bool
	// ForgeToken may be nil.
	ForgeToken *ForgeToken
	// IdentityToken, if set, gets those of OpenID Connect at IdentityPath among the services.
	IdentityToken, IdentityPath string
	// CacheModes holds the cache-mode of each workflow, from the outermost to the job's own.
	CacheModes []string
	// PassKey names the job among those whose passes a machine keeps. A server keeps them itself, and leaves it empty.
	PassKey string
	// Resources and Signatures are set by the runner.
	Resources  sandbox.Resources
	Signatures []diagnose.Signature
}

// Masks lists the values to hide among secrets. As on GitHub, the debug switches are not:
// hiding "true" would drop every output that says so.
func Masks(secrets *expr.Object) []string {
	var masks []string
	for name, value := range secrets.All() {
		if !strings.EqualFold(name, debugSwitch) && !strings.EqualFold(name, "ACTIONS_RUNNER_DEBUG") {
			masks = append(masks, value.String())
		}
	}
	return masks
}

const debugSwitch = "ACTIONS_STEP_DEBUG"

// Observer follows a job. It is called from several goroutines, with masked text only.
type Observer interface {
	// Step is called when a step starts, and again when it has a conclusion.
	Step(result.Step)
	// Log receives lines that each end in LF. It must not keep them.
	Log(step int, lines []byte)
	// Replay writes as much as it still has of the log, as that is stored.
	Replay(to io.Writer)
}

// Machine is what a runner lends to a job.
type Machine struct {
	Name     string
	Executor sandbox.Executor
	Source   Source
	Actions  Actions
	Node     Node
	Services Services
	// Debugger and Passes may be nil.
	Debugger Debugger
	Passes   Passes
	// Patience defaults to GitHub's.
	Patience Patience
}

// Run carries a job through. Ending cancelled winds it down, as a cancellation does
// on GitHub; ending ctx kills it. The cause of either should be a *result.Fault.
func Run(ctx, cancelled context.Context, spec *Spec, machine Machine, observer Observer) result.Job {
	r := &runner{spec: spec, Machine: machine, observer: observer, subjects: map[string]result.Subject{}}
	r.Patience = cmp.Or(r.Patience, defaultPatience())
	r.report.Started = time.Now()
	r.comparison = r.newComparison()
	for _, secret := range slices.Concat(Masks(spec.Secrets), spec.Masks) {
		r.masker.Add(secret)
	}
	ctx, stopClocks := r.startClocks(ctx, cancelled)
	defer stopClocks()

	_, repository, _ := strings.Cut(spec.Contexts.Value().At("github", "repository").String(), "/")
	opening, opened := r.untilCancelled(ctx)
	box, err := r.Executor.Open(opening, sandbox.Request{
		Repository: repository,
		Resources:  spec.Resources,
		Containers: r.containers,
		Lifetime:   ctx,
		Log:        func(text string) { r.log(0, "", text) },
		Notice:     r.notice,
		Waiting:    r.waiting,
		Labels:     spec.Leg.Labels,
	})
	opened()
	if err != nil {
		r.abort(err)
		return r.finish()
	}
	r.sandbox = box
	r.layout = box.Layout()
	r.run(ctx)
	r.preparing.Wait()
	stopClocks()
	r.installs.Wait()
	r.revoke()
	if err := box.Close(); err != nil {
		r.report.Lingering = true
		r.notice("Cleaning up after the job failed: " + err.Error())
	}
	return r.finish()
}

// runner is the state of one job.
type runner struct {
	Machine
	spec     *Spec
	observer Observer
	sandbox  sandbox.Sandbox
	layout   sandbox.Layout
	masker   mask.Masker
	// comparison is nil if the machine keeps no passes.
	comparison *comparison
	// cancelled ends when the job must wind down, and lifetime when it must stop at once.
	cancelled context.Context
	lifetime  context.Context
	timeout   *time.Timer

	// These are fixed before the first step.
	github     *expr.Object
	runnerInfo *expr.Object
	exported   []string
	// containerEnv is the job container's `env`. It is passed to each process, so that it is in no container's configuration.
	containerEnv []string
	defaults     runDefaults
	debug        bool

	// lost is set once the sandbox is gone, and no step can run.
	lost       atomic.Bool
	fileSets   atomic.Int64
	spareFiles atomic.Pointer[fileSet]
	preparing  sync.WaitGroup
	installs   once.Group[workflow.Reference, string]
	summaries  atomic.Int64
	matchers   atomic.Pointer[[]*problemmatcher.Matcher]

	// mu guards what background steps share with the foreground.
	mu       sync.Mutex
	report   result.Job
	grant    *Grant
	subjects map[string]result.Subject
	// gitCredentials only grows. Renewing guards what its members have written.
	gitCredentials []*gitCredentials
	renewing       sync.Mutex
}

func minutes(n float64) time.Duration { return time.Duration(n * float64(time.Minute)) }

// startClocks applies the job's timeout, and the deadline that follows any cancellation.
func (r *runner) startClocks(ctx, cancelled context.Context) (context.Context, func()) {
	limit := minutes(r.spec.Leg.TimeoutMinutes)
	cancelled, cancel := context.WithCancelCause(cancelled)
	r.timeout = time.AfterFunc(limit, func() {
		cancel(&result.Fault{
			Cause:   result.CauseTimeout,
			Message: fmt.Sprintf("The job ran past its limit of %v", limit),
			Advice:  "raise the job's timeout-minutes, or find what hangs",
			OfJob:   true,
		})
	})
	ctx, kill := context.WithCancelCause(ctx)
	var deadline sync.WaitGroup
	deadline.Go(func() {
		select {
		case <-ctx.Done():
			return
		case <-cancelled.Done():
		}
		select {
		case <-ctx.Done():
		case <-time.After(minutes(r.spec.Leg.CancelTimeoutMinutes)):
			kill(context.Cause(cancelled))
		}
	})
	r.cancelled = cancelled
	r.lifetime = ctx
	return ctx, func() {
		kill(nil)
		deadline.Wait()
		r.timeout.Stop()
		cancel(nil)
	}
}

// waiting implements sandbox.Request.Waiting.
func (r *runner) waiting(reason string) {
	r.timeout.Stop()
	if reason == "" {
		r.timeout.Reset(minutes(r.spec.Leg.TimeoutMinutes))
	} else {
		r.log(0, "", "Waiting: "+reason)
	}
	if queued, ok := r.observer.(interface{ Waiting(reason string) }); ok {
		queued.Waiting(r.hideText(reason))
	}
}

func (r *runner) run(ctx context.Context) {
	scope := r.jobScope(newVariables())
	top := scope.frame
	vars := scope.vars
	tasks, err := r.setUp(ctx, scope)
	if err != nil {
		r.abort(err)
		return
	}
	for task := range flattenTasks(tasks) {
		if task.hasPre() && ctx.Err() == nil {
			r.runStage(ctx, r.newStage(task, action.Pre, top, vars))
		}
	}
	background := newBackground(r, top, vars)
	for _, task := range tasks {
		if ctx.Err() == nil {
			background.dispatch(ctx, task)
		}
	}
	background.finish()
	for _, task := range slices.Backward(top.posts) {
		if ctx.Err() == nil {
			r.runStage(ctx, r.newStage(task, action.Post, top, vars))
		}
	}
	if cause := cmp.Or(context.Cause(r.cancelled), context.Cause(ctx)); cause != nil {
		r.abort(cause)
	}
	if err := r.evaluateOutputs(scope); err != nil {
		r.abort(err)
	}
}

// jobScope returns the scope of the job's own expressions.
func (r *runner) jobScope(vars *variables) *stage {
	return r.newStage(nil, action.Main, &frame{
		steps:  expr.NewObject(),
		inputs: r.spec.Contexts.Get("inputs"),
		holder: r.spec.Workflow.Location,
	}, vars)
}

func (r *runner) evaluateEnv(scope *stage) error {
	return cmp.Or(evalInto(scope.vars.env, r.spec.Workflow.Env, scope), evalInto(scope.vars.env, r.spec.Job.Env, scope))
}

// setUp does what comes before any step: variables, defaults, and the actions that need no workspace.
func (r *runner) setUp(ctx context.Context, scope *stage) ([]*task, error) {
	r.describeJob()
	if err := cmp.Or(r.writeEvent(), r.evaluateEnv(scope)); err != nil {
		return nil, err
	}
	for _, defaults := range []*schema.Node{r.spec.Workflow.Defaults, r.spec.Job.Defaults} {
		run, err := defaults.Get("run").Eval(scope)
		if err != nil {
			return nil, err
		}
		r.defaults.shell = cmp.Or(run.Get("shell").Text(), r.defaults.shell)
		r.defaults.directory = cmp.Or(run.Get("working-directory").Text(), r.defaults.directory)
	}
	ctx, stop := r.untilCancelled(ctx)
	defer stop()
	return r.prepare(ctx, r.spec.Job.Steps, scope.frame.holder, 0)
}

// untilCancelled returns a context that also ends when the job is cancelled.
func (r *runner) untilCancelled(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	unhook := context.AfterFunc(r.cancelled, func() { cancel(context.Cause(r.cancelled)) })
	return ctx, func() {
		unhook()
		cancel(nil)
	}
}

// maxOutputBytes is GitHub's limit on one job's outputs.
const maxOutputBytes = 1 << 20

func (r *runner) evaluateOutputs(scope expr.Scope) error {
	r.report.Outputs = map[string]string{}
	size := 0
	for name, output := range r.spec.Job.Outputs.Entries() {
		value, err := output.Eval(scope)
		if err != nil {
			return err
		}
		size += len(value.Text())
		switch {
		case size > maxOutputBytes:
			return schema.Problems{{
				Pos:     output.Pos,
				Message: "The job's outputs exceed 1 MiB",
				Hint:    "pass large data as an artifact",
			}}
		case r.masker.Holds(value.Text()):
			r.notice(fmt.Sprintf("Skip output '%s' since it may contain secret.", name.Text()))
		case value.Text() != "":
			r.report.Outputs[name.Text()] = value.Text()
		}
	}
	url, err := r.spec.Job.Environment.Get("url").Eval(scope)
	if err == nil && !r.masker.Holds(url.Text()) {
		r.report.EnvironmentURL = url.Text()
	}
	return err
}

// Classify gives an error its cause. Whatever is neither a fault nor a mistake in a file is our own failure.
func Classify(err error) *result.Fault {
	if fault, ok := errors.AsType[*result.Fault](err); ok {
		copied := *fault
		return &copied
	}
	_, inFile := errors.AsType[schema.Problems](err)
	switch {
	case inFile:
		return plan.ConfigFault(err)
	case errors.Is(err, context.Canceled):
		return plan.CancelFault("by its runner")
	case filetree.IsFull(err):
		return &result.Fault{Cause: result.CauseDiskFull, Message: err.Error(), Advice: "free some space"}
	}
	return &result.Fault{Cause: result.CauseExecutor, Message: err.Error()}
}

// abort records a fault that belongs to no step.
func (r *runner) abort(err error) {
	if fault := Classify(err); r.blame(fault) {
		r.log(0, logs.ErrorMarker, describe(fault))
	}
}

// blame makes fault the job's one cause, unless it has one.
func (r *runner) blame(fault *result.Fault) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.report.Fault != nil {
		return false
	}
	r.report.Fault = fault
	r.report.Conclusion = conclusionOf(fault)
	return true
}

// conclusionOf tells a step's own timeout, which fails it, from the job's, which cancels.
func conclusionOf(fault *result.Fault) result.Conclusion {
	switch {
	case fault == nil:
		return result.Success
	case fault.Cause == result.CauseCancelled, fault.OfJob:
		return result.Cancelled
	}
	return result.Failure
}

func describe(fault *result.Fault) string {
	text := schema.Problem{Message: fault.Message, Hint: fault.Advice}.Text()
	if fault.Cause == result.CauseConfig && fault.Location != "" {
		return fault.Location + ": " + text
	}
	return text
}

// status is the job.status of expressions.
func (r *runner) status() result.Conclusion {
	if r.cancelled.Err() != nil {
		return result.Cancelled
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return cmp.Or(r.report.Conclusion, result.Success)
}

// remember keeps, for the end of the run, something that did not fail the job. It reports whether that is new.
func (r *runner) remember(text string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if slices.Contains(r.report.Notices, text) {
		return false
	}
	r.report.Notices = append(r.report.Notices, text)
	return true
}

// notice remembers a warning and logs it, once.
func (r *runner) notice(text string) {
	if r.remember(text) {
		r.log(0, logs.WarningMarker, text)
	}
}

// log writes a message of Baton's own.
func (r *runner) log(step int, marker, text string) {
	r.emit(step, r.hide(asLines(marker, text)))
}

// emit passes on lines that are masked.
func (r *runner) emit(step int, lines []byte) {
	r.observer.Log(step, lines)
	r.comparison.read(step, lines)
}

func asLines(marker, text string) []byte {
	text = strings.ReplaceAll(strings.TrimRight(text, "\r\n"), "\r\n", "\n")
	return []byte(marker + strings.ReplaceAll(text, "\r", "\n") + "\n")
}

// finish masks the result once more, with the secrets that were added late.
func (r *runner) finish() result.Job {
	r.compare()
	job := r.report
	job.Conclusion = cmp.Or(job.Conclusion, result.Success)
	job.Ended = time.Now()
	job.Subjects = r.sortedSubjects()
	var texts []*string
	if fault := job.Fault; fault != nil {
		texts = fault.Texts()
	}
	for i := range job.Notices {
		texts = append(texts, &job.Notices[i])
	}
	for i := range job.Steps {
		texts = append(texts, &job.Steps[i].Name, &job.Steps[i].Summary)
	}
	for i := range job.Annotations {
		texts = append(texts, &job.Annotations[i].Message, &job.Annotations[i].Title, &job.Annotations[i].File)
	}
	for i := range job.Subjects {
		texts = append(texts, &job.Subjects[i].Name)
	}
	for _, text := range texts {
		*text = r.hideText(*text)
	}
	return job
}
