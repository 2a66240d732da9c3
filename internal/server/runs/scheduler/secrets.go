package scheduler

import (
	"baton/internal/base/mask"
	"baton/internal/engine/plan"
	"baton/internal/engine/result"
	"baton/internal/job"
	"baton/internal/protocol/task"
	"baton/internal/server/identity/secrets"
	"baton/internal/server/repos"
	"baton/internal/workflow/expr"
	"baton/internal/workflow/schema"
	"crypto/rand"
	"slices"
	"strings"
)

const githubToken = "GITHUB_TOKEN"

// addValues gives a task the secrets that it can reference, and its environment's variables.
func (c *change) addValues(t *task.Task, subject leased) error {
	all, err := c.secretsOf(subject, secrets.Around(subject.repository.Name)...)
	if err != nil {
		return err
	}
	standIn := addTokenStandIn(all, subject.repository)
	passed, mistake := subject.plan.planner.Secrets(subject.place, all)
	if mistake != nil {
		t.Fault = masked(plan.ConfigFault(mistake), all)
	}

	if name := subject.place.Leg.Environment; name != "" {
		scope := secrets.Environment(subject.repository.Name, name)
		own, err := c.secretsOf(subject, scope)
		if err != nil {
			return err
		}
		passed = passed.Clone().Merge(own)
		vars, err := c.s.vault.Values(c.ctx, c.tx, secrets.Variables, scope)
		if err != nil {
			return err
		}
		t.Contexts.Set("vars", t.Contexts.Get("vars").Object().Clone().Merge(vars).Value())
	}

	t.Secrets = referenced(passed, subject.place.Workflow.Env, subject.place.Definition.Root)
	if standIn != "" {
		splitOffToken(t, standIn)
	}
	return nil
}

// secretsOf returns the secrets of some scopes. Untrusted code gets none.
func (c *change) secretsOf(subject leased, scopes ...secrets.Scope) (*expr.Object, error) {
	if subject.run.Untrusted {
		return expr.NewObject(), nil
	}
	return c.s.vault.Values(c.ctx, c.tx, secrets.Secrets, scopes...)
}

// addTokenStandIn gives GITHUB_TOKEN a value that the runner will replace, and returns that.
// It returns "" if a secret has that name already, or if the repository's forge cannot make tokens.
func addTokenStandIn(all *expr.Object, repository repos.Repository) string {
	if _, stored := all.Lookup(githubToken); stored || repository.ForgeKind != repos.GitHubApp {
		return ""
	}
	standIn := "ghs_" + rand.Text()
	all.SetString(githubToken, standIn)
	return standIn
}

// splitOffToken moves the secrets that hold the stand-in to the task's ForgeToken.
// An older runner does not look there, and so cannot take the stand-in for a real token.
func splitOffToken(t *task.Task, standIn string) {
	t.ForgeToken = &task.ForgeToken{StandIn: standIn, Secrets: expr.NewObject()}
	plain := expr.NewObject()
	for name, value := range t.Secrets.All() {
		if strings.Contains(value.String(), standIn) {
			t.ForgeToken.Secrets.Set(name, value)
		} else {
			plain.Set(name, value)
		}
	}
	t.Secrets = plain
}

// masked hides secrets in a fault that no runner will mask.
func masked(fault *result.Fault, values *expr.Object) *result.Fault {
	var masker mask.Masker
	for _, secret := range job.Masks(values) {
		masker.Add(secret)
	}
	fault.Message = masker.String(fault.Message)
	fault.Advice = masker.String(fault.Advice)
	return fault
}

// referenced keeps the secrets that expressions in the nodes name, and those that the runner itself reads.
// An expression that reads `secrets` as a whole, or by a computed name, can reference them all.
func referenced(values *expr.Object, nodes ...*schema.Node) *expr.Object {
	names := []string{githubToken, "ACTIONS_STEP_DEBUG"}
	for _, node := range nodes {
		for expression := range node.Expressions() {
			for _, path := range expression.Expr.References() {
				if !strings.EqualFold(path[0], "secrets") {
					continue
				}
				if len(path) == 1 || path[1] == "*" {
					return values
				}
				names = append(names, strings.ToUpper(path[1]))
			}
		}
	}

	kept := expr.NewObject()
	for name, value := range values.All() {
		if slices.Contains(names, strings.ToUpper(name)) {
			kept.Set(name, value)
		}
	}
	return kept
}
