// Package job runs one job's steps in a sandbox. What a step means is written
// here, once, for every executor.
//
// A job's state is a [Progress], which is plain data. The types that act on it each have one job:
//
//   - try opens the sandbox, connects the other parts, and cleans up.
//   - stepLoop reads from the Progress which step is next, and background keeps those that are not waited for.
//   - lifecycle takes one stage of a step from its condition to its conclusion.
//   - scripts and actionSteps do the work of `run` and `uses`, and processes starts and stops their programs.
//   - reporter builds the job's result, jobLog writes its log, and redactor hides the secrets in both.
package job

import (
	"baton/internal/engine/diagnose"
	"baton/internal/engine/plan"
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"baton/internal/workflow"
	"baton/internal/workflow/expr"
	"context"
	"io"
	"strings"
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
	// Masks are values to hide in addition to Secrets.
	Masks []string
	// Exact is set on a server, where the source is commits and not a working tree.
	Exact bool
	// ForgeToken is nil unless the job's GITHUB_TOKEN is made on demand.
	ForgeToken *ForgeToken
	// IdentityToken, if set, lets steps ask the services for OpenID Connect tokens, at IdentityPath.
	IdentityToken, IdentityPath string
	// CacheModes holds the cache-mode of each workflow, from the outermost to the job's own.
	CacheModes []string
	// PassKey names the job among those whose passes a machine keeps.
	// A server keeps the passes itself, and leaves the key empty.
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

// debugSwitch names the secret or variable that turns on debug lines in the log.
const debugSwitch = "ACTIONS_STEP_DEBUG"

// Observer follows a job. It is called from several goroutines, with masked text only.
type Observer interface {
	// Step is called when a step starts, and again when it has a conclusion.
	Step(result.Step)
	// Log receives lines that each end in LF. It must not keep them.
	Log(step int, lines []byte)
	// Replay writes as much of the log as the observer still has, in its stored form.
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
	return newTry(ctx, cancelled, spec, machine, observer, newProgress()).run()
}
