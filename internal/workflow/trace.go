package workflow

import (
	"baton/internal/base/pattern"
	"baton/internal/workflow/schema"
	"regexp"
	"slices"
	"strings"
)

// Trace is what a part of a step depends on.
type Trace struct {
	// Paths are the values that it reads from contexts, such as [needs build result].
	Paths [][]string
	// Steps are the earlier steps whose results or variables it uses.
	Steps []*Step
}

// Trace says what the condition of one of a job's steps depends on, and what its work does.
// It follows variables and the results of earlier steps back to the expressions that they come from.
func (w *Workflow) Trace(job *Job, step *Step) (condition, work Trace) {
	ofCondition := tracer{workflow: w, job: job, seen: map[*schema.Node]bool{}}
	ofCondition.node(step.If, step)
	ofWork := tracer{workflow: w, job: job, seen: map[*schema.Node]bool{}}
	ofWork.work(step)
	return ofCondition.found, ofWork.found
}

// tracer collects a Trace.
type tracer struct {
	workflow *Workflow
	job      *Job
	seen     map[*schema.Node]bool
	found    Trace
}

// visit marks a node as seen. It reports false if the node is absent or was seen before.
func (t *tracer) visit(n *schema.Node) bool {
	if n == nil || t.seen[n] {
		return false
	}
	t.seen[n] = true
	return true
}

// step follows all that an earlier step depends on.
func (t *tracer) step(step *Step) {
	if !t.visit(step.Root) {
		return
	}
	t.found.Steps = append(t.found.Steps, step)
	t.node(step.If, step)
	t.work(step)
}

// work follows what a step does: its expressions, and the variables that its script mentions.
func (t *tracer) work(step *Step) {
	for _, n := range []*schema.Node{step.Env, step.Run, step.With} {
		t.node(n, step)
	}
	script := step.Run.Outline(computed) + "\n" + step.With.Get("script").Outline(computed)
	t.variables(step, func(name string) bool { return mentions(script, name) })
}

// node follows the expressions of a node that a step uses.
func (t *tracer) node(n *schema.Node, user *Step) {
	if !t.visit(n) {
		return
	}
	for expression := range n.Expressions() {
		for _, path := range expression.Expr.References() {
			t.found.Paths = append(t.found.Paths, path)
			if len(path) > 1 {
				t.follow(strings.ToLower(path[0]), path[1], user)
			}
		}
	}
}

// follow goes from a variable or a step's result, which user reads, to where it comes from.
func (t *tracer) follow(context, name string, user *Step) {
	switch context {
	case "env":
		t.node(user.Env.Get(name), user)
		t.variables(user, func(other string) bool { return strings.EqualFold(other, name) })
	case "steps":
		for step := range Flatten(t.job.Steps) {
			if strings.EqualFold(step.ID, name) {
				t.step(step)
			}
		}
	}
}

// exported matches a line with which a script writes a variable for the steps after it. Its group is the name.
var exported = pattern.Lazy(`(\w+)=.*GITHUB_ENV`)

// variables follows each wanted variable that a step gets from its workflow, its job or the steps before it.
func (t *tracer) variables(user *Step, wanted func(name string) bool) {
	for _, env := range []*schema.Node{t.workflow.Env, t.job.Env} {
		for name, value := range env.Entries() {
			if wanted(name.Text()) {
				t.node(value, user)
			}
		}
	}
	for earlier := range Flatten(t.job.Steps) {
		if earlier == user {
			return
		}
		written := exported().FindAllStringSubmatch(earlier.Run.Outline(computed), -1)
		if slices.ContainsFunc(written, func(match []string) bool { return wanted(match[1]) }) {
			t.step(earlier)
		}
	}
}

// mentions reports whether a script has the name as a whole word.
func mentions(script, name string) bool {
	if !strings.Contains(script, name) {
		return false
	}
	found, err := regexp.MatchString(`\b`+regexp.QuoteMeta(name)+`\b`, script)
	return err == nil && found
}
