package job

import (
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"baton/internal/workflow"
	"baton/internal/workflow/action"
	"baton/internal/workflow/expr"
	"cmp"
)

// jobContexts is what the expressions of all of a job's stages read.
type jobContexts struct {
	facts  *jobFacts
	clock  *clock
	report *reporter
	// space and files are nil before the sandbox is open. Only a step's expressions need them.
	space *workspace
	files *fileSets
}

// status returns the value of job.status.
func (j *jobContexts) status() result.Conclusion {
	if j.clock.isCancelled() {
		return result.Cancelled
	}
	return j.report.conclusion()
}

// earlyScope returns a scope for the job's own expressions, before the job has a sandbox or any progress.
func (j *jobContexts) earlyScope() *stage {
	return newStage(j, nil, action.Main, newJobFrame(j.facts.spec, newStepList()), newVariables())
}

// Context implements expr.Scope.
func (s *stage) Context(name string) expr.Value {
	facts := s.job.facts
	switch name {
	case "github":
		return facts.github.Clone().Merge(s.actionFacts()).Value()
	case "env":
		return s.environment().Value()
	case "steps":
		return s.steps.Value()
	case "inputs":
		return s.frame.inputs
	case "secrets":
		return facts.spec.Secrets.Value()
	case "runner":
		return facts.runner.Value()
	case "job":
		return jobContext(facts, s.jobStatus()).Value()
	}
	return facts.spec.Contexts.Get(name)
}

// Call implements expr.Scope. It serves hashFiles and the status functions.
func (s *stage) Call(name string, args []expr.Value) (expr.Value, error) {
	if name == "hashfiles" {
		return hashFiles(s.job.space, args)
	}
	job := s.jobStatus()
	own := job
	if s.phase == action.Main {
		own = s.frame.status(job)
	}
	switch name {
	case "cancelled":
		return expr.Bool(job == result.Cancelled), nil
	case "success":
		return expr.Bool(own == result.Success), nil
	case "failure":
		return expr.Bool(own == result.Failure), nil
	}
	return expr.Bool(name == "always"), nil
}

func (s *stage) jobStatus() result.Conclusion { return cmp.Or(s.supposed, s.job.status()) }

// environment returns the env context: the job's variables, then those of enclosing steps, then the step's own.
func (s *stage) environment() *expr.Object { return s.vars.Env.Clone().Merge(s.env) }

// actionFacts returns the members of the github context that differ from step to step.
func (s *stage) actionFacts() *expr.Object {
	facts := expr.NewObject()
	if s.task == nil {
		return facts
	}
	var origin workflow.Reference
	if s.task.step.Kind == workflow.UsesStep {
		origin = s.task.origin
	} else if s.frame.isComposite() {
		origin = s.frame.holder
	}
	facts.SetString("action", s.record.stepID)
	facts.SetString("action_repository", origin.Repository)
	facts.SetString("action_ref", origin.Ref)
	if s.frame.isComposite() {
		facts.SetString("action_path", s.frame.owner.dir)
		facts.SetString("action_status", string(s.frame.status(s.job.status())))
	}
	for _, name := range commandFiles {
		facts.SetString(name, s.fileSet().path(name))
	}
	return facts
}

// jobContext returns the context that expressions call `job`.
func jobContext(facts *jobFacts, status result.Conclusion) *expr.Object {
	location := facts.spec.Workflow.Location
	ref, commit := facts.spec.Workflow.Origin(facts.github.Value())
	job := expr.NewObject().
		SetString("status", string(status)).
		Set("check_run_id", expr.Number(float64(facts.spec.ID))).
		SetString("workflow_ref", ref).
		SetString("workflow_sha", commit).
		SetString("workflow_repository", cmp.Or(location.Repository, facts.fact("repository"))).
		SetString("workflow_file_path", location.Path)

	if container := facts.layout.Container; container != nil {
		job.Set("container", describeContainer(*container).Value())
	}
	if len(facts.layout.Services) > 0 {
		services := expr.NewObject()
		for name, container := range facts.layout.Services {
			ports := expr.ObjectOf(container.Ports)
			services.Set(name, describeContainer(container).Set("ports", ports.Value()).Value())
		}
		job.Set("services", services.Value())
	}
	return job
}

func describeContainer(c sandbox.Running) *expr.Object {
	return expr.NewObject().SetString("id", c.ID).SetString("network", c.Network)
}
