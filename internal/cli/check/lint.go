package check

import (
	"baton/internal/base/pattern"
	"baton/internal/base/suggest"
	"baton/internal/source/project"
	"baton/internal/workflow"
	"baton/internal/workflow/action"
	"baton/internal/workflow/schema"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
)

// linter warns of what GitHub accepts, but does not run in the way that it reads.
type linter struct {
	repository *repository
	warnings   schema.Problems
	// mistakes are those of the actions that the file uses. Such an action may be in a folder that is not checked itself.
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
	if err != nil {
		return err
	}
	l.references(manifest.Root, known{"inputs": manifest.InputNames(), "steps": stepIDs(manifest.Steps)})
	l.steps(manifest.Steps)
	return nil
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

// outputsOf lists the outputs of a job. It reports false for a call of a workflow that is not at hand.
func outputsOf(job *workflow.Job) ([]string, bool) {
	switch {
	case job.Call == nil:
		return keysOf(job.Outputs), true
	case job.Call.Workflow == nil:
		return nil, false
	}
	return keysOf(job.Call.Workflow.Event("workflow_call").Config.Get("outputs")), true
}

// matrixKeys lists the keys that a leg's matrix context can have. It reports false when an expression could add keys.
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
			l.reference(e.Pos, path, members)
		}
	}
}

// reference warns of the first name in a path that is not among the known members of what comes before it.
func (l *linter) reference(pos schema.Pos, path []string, members known) {
	for i := 1; i < len(path) && path[i] != "*"; i++ {
		names, complete := members[strings.ToLower(strings.Join(path[:i], "."))]
		if complete && !containsFold(names, path[i]) {
			undefined := strings.Join(path[:i+1], ".")
			l.warn(pos, suggest.Hint(path[i], names), "'%s' is not defined here, and is always empty", undefined)
			return
		}
	}
}

func containsFold(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

func (l *linter) condition(n *schema.Node) {
	if n.Interpolated {
		const hint = "put the whole condition inside one ${{ }}, or use none"
		l.warn(n.Pos, hint, "This condition is always true: text around ${{ }}, even a line break, makes it a string")
	}
}

func (l *linter) steps(steps []*workflow.Step) {
	for step := range workflow.Flatten(steps) {
		l.condition(step.If)
		isLocal := step.Uses.Place == workflow.InWorkspace || step.Uses.Place == workflow.InSameRepository
		if step.Kind == workflow.UsesStep && isLocal {
			l.localAction(step)
		}
		l.shell(step.Shell)
		l.script(step.Run)
	}
}

var builtInShells = []string{"bash", "sh", "python", "pwsh", "powershell", "cmd"}

func (l *linter) shell(n *schema.Node) {
	shell := n.Text()
	if shell != "" && !strings.Contains(shell, "{0}") && !slices.Contains(builtInShells, strings.ToLower(shell)) {
		l.warn(n.Pos, "add {0} where the script's path goes", "The shell '%s' is not built in, so the step always fails", shell)
	}
}

// untrustedField is how the path of a payload's value ends, if whoever opens an issue or a pull request chooses that value.
const untrustedField = `title|body|message|head_branch|head\.(ref|label)|author\.(name|email)`

var (
	// untrusted matches the whole path of such a value, such as github.event.issue.title.
	untrusted = pattern.Lazy(`^github\.(head_ref|event\.(.*\.)?(` + untrustedField + `))$`)
	// deprecated matches the workflow commands that files have replaced.
	deprecated = pattern.Lazy(`::(set-output|save-state|set-env) name=|::add-path::`)
)

// script warns of untrusted values that are pasted into a script, and of deprecated commands.
func (l *linter) script(n *schema.Node) {
	script := n.Text()
	for e := range n.Expressions() {
		script = e.Expr.String() // A script with ${{ }} is one expression, which holds all its text.
		for _, path := range e.Expr.References() {
			name := strings.Join(path, ".")
			if untrusted().MatchString(name) && !strings.HasPrefix(name, "github.event.inputs.") {
				l.warn(e.Pos, "pass it through env", "'%s' is pasted into the script, so whoever sets it can run commands", name)
			}
		}
	}

	if strings.Contains(script, "::") && deprecated().MatchString(script) {
		const hint = "write to $GITHUB_OUTPUT, $GITHUB_STATE, $GITHUB_ENV or $GITHUB_PATH"
		l.warn(n.Pos, hint, "The script uses a deprecated workflow command")
	}
}

// localAction checks an action of the same repository, and the inputs that a step gives it.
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
			hint := suggest.Hint(name.Text(), manifest.InputNames())
			l.warn(name.Pos, hint, "The action '%s' has no input '%s'", step.Uses, name.Text())
		}
	}
}
