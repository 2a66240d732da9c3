package plan

import (
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"baton/internal/workflow"
	"baton/internal/workflow/schema"
	"slices"
	"strings"
)

// Reliance says which other jobs the fault of a leg depends on. It reads only the
// workflow's files, so it also serves the legs of a run's earlier attempts.
func (p *Planner) Reliance(key string, fault *result.Fault) report.Reliance {
	site := p.siteOf(key)
	if site == nil || fault == nil {
		return report.Reliance{}
	}
	if fault.Cause == result.CauseConfig && fault.ExitCode == nil {
		return site.relianceOfExpression(fault.Location)
	}
	step := site.stepAt(fault)
	if step == nil {
		return report.Reliance{}
	}
	return site.relianceOfStep(step)
}

// site is a job in its file, with the call that leads to it.
type site struct {
	workflow *workflow.Workflow
	job      *workflow.Job
	caller   *site
	// prefix holds the ids of its callers, each followed by a slash.
	prefix string
}

func (p *Planner) siteOf(key string) *site {
	var found *site
	file := p.root.called
	prefix := ""
	for id := range strings.SplitSeq(report.PathOf(key), "/") {
		if file == nil || file.Job(id) == nil {
			return nil
		}
		found = &site{workflow: file, job: file.Job(id), caller: found, prefix: prefix}
		prefix += id + "/"
		file = nil
		if call := found.job.Call; call != nil {
			file = call.Workflow
		}
	}
	return found
}

// stepAt returns the step at fault, or nil.
// A fault within a composite action is located there, and has only the name of the job's step.
func (s *site) stepAt(fault *result.Fault) *workflow.Step {
	var named, computed *workflow.Step
	for step := range workflow.Flatten(s.job.Steps) {
		switch {
		case step.Pos.String() == fault.Location:
			return step
		case step.Kind != workflow.UsesStep:
		case fault.Step == step.Name.Text(), fault.Step == "Run "+step.Uses.String():
			named = step
		case step.OnlyJudges() && fitsName(step.Name, fault.Step):
			computed = step
		}
	}
	if named != nil {
		return named
	}
	return computed
}

// fitsName reports whether a name with expressions in it may have given a text.
func fitsName(name *schema.Node, text string) bool {
	const expression = "\x00"
	start, _, isComputed := strings.Cut(name.Outline(expression), expression)
	return isComputed && strings.HasPrefix(text, start)
}

func (s *site) relianceOfStep(step *workflow.Step) report.Reliance {
	condition, work := s.workflow.Trace(s.job, step)
	examined := s.consulted(work.Paths, "result")
	if len(work.Steps) == 0 && step.OnlyPrints(s.variablesWithResults(step)) {
		examined = nil
	}
	triggers := s.consulted(condition.Paths, "result")
	if len(triggers) == 0 && len(condition.Paths) == 0 && step.AlwaysFails() {
		triggers = s.triggers()
	}
	reliance := report.Reliance{Jobs: slices.Concat(examined, triggers)}

	// A step that passes on the outcome of real work, as under `if: steps.tests.outcome == 'failure'`, may fail for that.
	doesWork := func(earlier *workflow.Step) bool { return !earlier.OnlyJudges() }
	if slices.ContainsFunc(slices.Concat(condition.Steps, work.Steps), doesWork) {
		return reliance
	}
	reliance.Forced = len(triggers) > 0 && step.AlwaysFails()
	reliance.Whole = step.OnlyJudges() && (len(examined) > 0 || reliance.Forced)
	return reliance
}

// variablesWithResults names the variables by which a step may get the results of other jobs.
func (s *site) variablesWithResults(step *workflow.Step) []string {
	var names []string
	for _, env := range []*schema.Node{s.workflow.Env, s.job.Env, step.Env} {
		for name, value := range env.Entries() {
			paths := pathsIn(value)
			isCopy := slices.ContainsFunc(paths, func(path []string) bool { return strings.EqualFold(path[0], "env") })
			if isCopy || len(s.consulted(paths, "result")) > 0 {
				names = append(names, name.Text())
			}
		}
	}
	return names
}

// relianceOfExpression is for an expression that could not be evaluated, as fromJSON cannot for an output that was never set.
func (s *site) relianceOfExpression(location string) report.Reliance {
	for expression := range s.job.Root.Expressions() {
		if expression.Pos.String() == location {
			jobs := s.consulted(expression.Expr.References(), "outputs")
			return report.Reliance{Jobs: jobs, Whole: len(jobs) > 0}
		}
	}
	return report.Reliance{}
}

// consulted returns the needed jobs of which some paths read a member, directly or through the inputs of a called workflow.
func (s *site) consulted(paths [][]string, member string) []string {
	var jobs []string
	for _, path := range paths {
		switch strings.ToLower(path[0]) {
		case "needs":
			if len(path) < 3 || strings.EqualFold(path[2], member) {
				jobs = append(jobs, s.needs(memberOf(path))...)
			}
		case "inputs":
			jobs = append(jobs, s.passedIn(memberOf(path), member)...)
		}
	}
	slices.Sort(jobs)
	return slices.Compact(jobs)
}

// memberOf returns the name that follows the context in a path, or "*" for the whole context.
func memberOf(path []string) string {
	if len(path) < 2 {
		return "*"
	}
	return path[1]
}

// needs returns the job's need of that id or, for "*", all of them.
func (s *site) needs(id string) []string {
	var jobs []string
	for _, need := range s.job.Needs {
		if id == "*" || strings.EqualFold(id, need.Text()) {
			jobs = append(jobs, s.prefix+need.Text())
		}
	}
	return jobs
}

// passedIn is consulted for the value that the caller gives an input.
func (s *site) passedIn(input, member string) []string {
	if s.caller == nil {
		return nil
	}
	var paths [][]string
	for name, value := range s.caller.job.Call.With.Entries() {
		if input == "*" || strings.EqualFold(input, name.Text()) {
			paths = append(paths, pathsIn(value)...)
		}
	}
	return s.caller.consulted(paths, member)
}

// triggers returns the needed jobs on whose results the condition of the job, or of a caller, makes it run.
func (s *site) triggers() []string {
	if s == nil {
		return nil
	}
	jobs := s.consulted(pathsIn(s.job.If), "result")
	for condition := range s.job.If.Expressions() {
		if condition.Expr.Calls("failure") || negatesSuccess(condition) {
			jobs = s.needs("*")
		}
	}
	return append(jobs, s.caller.triggers()...)
}

func negatesSuccess(condition *schema.Node) bool {
	compact := strings.ReplaceAll(condition.Expr.String(), " ", "")
	return strings.Contains(strings.ToLower(compact), "!success()")
}

func pathsIn(n *schema.Node) [][]string {
	var paths [][]string
	for expression := range n.Expressions() {
		paths = append(paths, expression.Expr.References()...)
	}
	return paths
}
