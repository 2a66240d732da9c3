package job

import (
	"baton/internal/engine/diagnose"
	"baton/internal/engine/result"
	"baton/internal/workflow/schema"
	"fmt"
	"slices"
	"strings"
)

// explainMissingToken adds to a task's fault how to give the job a GITHUB_TOKEN, if the task has failed for lack of one.
func explainMissingToken(fault *result.Fault, facts *jobFacts, t *task) {
	if facts.hasToken() {
		return
	}
	use := diagnose.TokenUse{
		Given:  readsToken(facts.spec.Workflow.Env) || readsToken(facts.spec.Job.Env),
		Remedy: tokenRemedy(facts),
	}
	t.noteTokenUse(&use)
	diagnose.BlameMissingToken(fault, use)
}

func tokenRemedy(facts *jobFacts) string {
	if !facts.spec.Exact {
		return "give the run a token: GITHUB_TOKEN=$(gh auth token) baton run -s GITHUB_TOKEN"
	}
	const advice = "store a token with 'baton secret set %s GITHUB_TOKEN < token.txt', " +
		"or connect a GitHub App with 'baton forge set'; " +
		"a fork's pull request gets a token only from an App"
	return fmt.Sprintf(advice, facts.fact("repository"))
}

// noteTokenUse adds the places where a task, or one within it, is handed the token.
func (t *task) noteTokenUse(use *diagnose.TokenUse) {
	inputs := map[string]*schema.Node{}
	if t.manifest != nil {
		for _, input := range t.manifest.Inputs {
			inputs[strings.ToLower(input.Name)] = input.Default
		}
	}
	for name, value := range t.step.With.Entries() {
		inputs[strings.ToLower(name.Text())] = value
	}
	for name, value := range inputs {
		if readsToken(value) {
			use.Given = true
			use.Inputs = append(use.Inputs, name)
		} else if t.depth > 0 && use.Given && value.Reads("inputs") {
			use.Inputs = append(use.Inputs, name) // A composite action passes its own input on.
		}
	}
	if readsToken(t.step.Env) || readsToken(t.step.Run) {
		use.Given = true
	}
	for _, child := range t.children {
		child.noteTokenUse(use)
	}
}

// readsToken reports whether an expression in a node reads github.token or secrets.GITHUB_TOKEN.
func readsToken(n *schema.Node) bool {
	isToken := func(path []string) bool {
		name := strings.Join(path, ".")
		return strings.EqualFold(name, "github.token") || strings.EqualFold(name, "secrets.GITHUB_TOKEN")
	}
	for expression := range n.Expressions() {
		if slices.ContainsFunc(expression.Expr.References(), isToken) {
			return true
		}
	}
	return false
}
