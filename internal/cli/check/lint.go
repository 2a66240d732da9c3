package check

import (
	"baton/internal/base/suggest"
	"baton/internal/source/project"
	"baton/internal/workflow"
	"baton/internal/workflow/action"
	"baton/internal/workflow/schema"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// linter warns of what GitHub accepts but does not do as it reads.
type linter struct {
	repository *repository
	warnings   schema.Problems
	// mistakes are those of the actions that the file uses, which may lie where no check looks.
	mistakes schema.Problems
}

func (l *linter) warn(pos schema.Pos, hint, format string, args ...any) {
	l.warnings = append(l.warnings, schema.Problem{Pos: pos, Message: fmt.Sprintf(format, args...), Hint: hint})
}

// known maps a path of contexts, such as "needs.build.outputs", to all the members that it has.
type known map[string][]string

func (l *linter) workflow(w *workflow.Workflow) {
	var inputs []string
	for _, event := range w.Events {
		inputs = append(inputs, event.InputNames()...)
	}
	for _, n := range []*schema.Node{w.RunName, w.Env, w.Concurrency} {
		l.references(n, known{"inputs": inputs})
	}
	for _, job := range w.Jobs {
		members := known{"inputs": inputs, "needs": job.Root.Get("needs").Texts(), "steps": stepIDs(job.Steps)}
		for _, need := range job.Needs {
			if outputs, ok := outputsOf(w.Job(need.Text())); ok {
				members["needs."+strings.ToLower(need.Text())+".outputs"] = outputs
			}
		}
		if keys, ok := matrixKeys(job.Strategy); ok {
			members["matrix"] = keys
		}
		l.references(job.Root, members)
		l.condition(job.If)
		l.steps(job.Steps)
	}
}

func (l *linter) actionFile(file, name string) error {
	text, err := project.ReadFile(file)
	if err != nil {
		return err
	}
	manifest, err := action.Parse(name, text)
	if err == nil {
		l.references(manifest.Root, known{"inputs": manifest.InputNames(), "steps": stepIDs(manifest.Steps)})
		l.steps(manifest.Steps)
	}
	return err
}

func stepIDs(steps []*workflow.Step) []string {
	var ids []string
	for step := range workflow.Flatten(steps) {
		if step.HasOwnID() {
			ids = append(ids, step.ID)
		}
	}
	return ids
}

func keysOf(mapping *schema.Node) []string { return mapping.Value().Object().Keys() }

func outputsOf(job *workflow.Job) ([]string, bool) {
	switch {
	case job.Call == nil:
		return keysOf(job.Outputs), true
	case job.Call.Workflow == nil:
		return nil, false
	}
	return keysOf(job.Call.Workflow.Event("workflow_call").Config.Get("outputs")), true
}

// matrixKeys reports false when an expression could add keys.
func matrixKeys(strategy *schema.Node) ([]string, bool) {
	matrix := strategy.Get("matrix")
	include := matrix.Get("include")
	parts := append([]*schema.Node{strategy, matrix, include}, include.List()...)
	var keys []string
	for _, part := range parts {
		if part.Is(schema.Expression) || slices.Contains(keysOf(part), "") {
			return nil, false
		}
		if part != strategy {
			keys = append(keys, keysOf(part)...)
		}
	}
	return keys, true
}

// references warns of a member that cannot exist, and so always reads as empty.
func (l *linter) references(n *schema.Node, members known) {
	for e := range n.Expressions() {
		for _, path := range e.Expr.References() {
			for i := 1; i < len(path) && path[i] != "*"; i++ {
				names, complete := members[strings.ToLower(strings.Join(path[:i], "."))]
				if complete && !slices.ContainsFunc(names, func(name string) bool {
					return strings.EqualFold(name, path[i])
				}) {
					l.warn(e.Pos, suggest.Hint(path[i], names), "'%s' is not defined here, and is always empty", strings.Join(path[:i+1], "."))
					break
				}
			}
		}
	}
}

func (l *linter) condition(n *schema.Node) {
	if n.Interpolated {
		l.warn(n.Pos, "put the whole condition inside one ${{ }}, or use none", "This condition is always true: text around ${{ }}, even a line break, makes it a string")
	}
}

var (
	// untrusted matches the values that whoever opens an issue or a pull request chooses.
	untrusted = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^github\.(head_ref|event\.(.*\.)?(title|body|message|head_branch|head\.(ref|label)|author\.(name|email)))$`)
	})
	deprecated = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`::(set-output|save-state|set-env) name=|::add-path::`)
	})
)

func (l *linter) steps(steps []*workflow.Step) {
	for step := range workflow.Flatten(steps) {
		l.condition(step.If)
		if step.Kind == workflow.UsesStep && step.Uses.Place <= workflow.InSameRepository {
			l.localAction(step)
		}
		if shell := strings.ToLower(step.Shell.Text()); shell != "" && !strings.Contains(shell, "{0}") && !slices.Contains(strings.Fields("bash sh python pwsh powershell cmd"), shell) {
			l.warn(step.Shell.Pos, "add {0} where the script's path goes", "The shell '%s' is not built in, so the step always fails", step.Shell.Text())
		}
		script := step.Run.Text()
		for e := range step.Run.Expressions() {
			script = e.Expr.String()
			for _, path := range e.Expr.References() {
				if name := strings.Join(path, "."); untrusted().MatchString(name) && !strings.HasPrefix(name, "github.event.inputs.") {
					l.warn(e.Pos, "pass it through env", "'%s' is pasted into the script, so whoever sets it can run commands", name)
				}
			}
		}
		if strings.Contains(script, "::") && deprecated().MatchString(script) {
			l.warn(step.Run.Pos, "write to $GITHUB_OUTPUT, $GITHUB_STATE, $GITHUB_ENV or $GITHUB_PATH", "The script uses a deprecated workflow command")
		}
	}
}

func (l *linter) localAction(step *workflow.Step) {
	manifest, err := l.repository.action(step.Uses.Path)
	// A ./ path may be filled by a checkout at run time; a $/ path cannot.
	if errors.Is(err, fs.ErrNotExist) && step.Uses.Place == workflow.InSameRepository {
		l.warn(step.Root.Get("uses").Pos, "", "There is no action in '%s'", step.Uses)
	}
	if problems, ok := errors.AsType[schema.Problems](err); ok {
		l.mistakes = append(l.mistakes, problems.Causes()...)
	}
	if err != nil || manifest.Root == nil {
		return
	}
	for name := range step.With.Entries() {
		if name.Kind == schema.Scalar && !manifest.Accepts(name.Text()) {
			l.warn(name.Pos, suggest.Hint(name.Text(), manifest.InputNames()), "The action '%s' has no input '%s'", step.Uses, name.Text())
		}
	}
}
