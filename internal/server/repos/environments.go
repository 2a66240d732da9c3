package repos

import (
	"baton/internal/base/usererr"
	"baton/internal/server/identity/secrets"
	"baton/internal/storage/database"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/bmatcuk/doublestar/v4"
)

const (
	maxEnvironmentName = 255
	maxRuleEntries     = 100
)

// Rules protect an environment. Their JSON is stable.
type Rules struct {
	RequiresApproval bool `json:"requires_approval"`
	// Reviewers are names of tokens. None means everyone who may write.
	Reviewers         []string `json:"reviewers"`
	PreventSelfReview bool     `json:"prevent_self_review"`
	// Branches and Tags are globs. With neither, every ref may deploy.
	Branches []string `json:"branches"`
	Tags     []string `json:"tags"`
}

// Environment is a deployment target. Its JSON is stable.
type Environment struct {
	ID   int64  `json:"id"`
	Name string `json:"name"`
	Rules
}

// Admits returns why a ref may not deploy, or "".
func (r Rules) Admits(ref string) (objection string) {
	what := "branch"
	patterns := r.Branches
	name, isBranch := strings.CutPrefix(ref, "refs/heads/")
	if tag, isTag := strings.CutPrefix(ref, "refs/tags/"); isTag {
		what = "tag"
		name = tag
		patterns = r.Tags
	} else if !isBranch {
		what = "ref"
		patterns = nil
	}
	if len(r.Branches)+len(r.Tags) == 0 || slices.ContainsFunc(patterns, func(pattern string) bool {
		return doublestar.MatchUnvalidated(pattern, name)
	}) {
		return ""
	}
	return fmt.Sprintf("The %s '%s' is not allowed to deploy", what, name)
}

// MayReview returns why someone may not review a run that starter began, or "".
func (r Rules) MayReview(reviewer, starter string) (objection string) {
	switch {
	case len(r.Reviewers) > 0 && !slices.ContainsFunc(r.Reviewers, func(name string) bool {
		return strings.EqualFold(name, reviewer)
	}):
		return "its reviewers are " + strings.Join(r.Reviewers, ", ")
	case r.PreventSelfReview && strings.EqualFold(reviewer, starter):
		return "whoever started the run may not review it"
	}
	return ""
}

func environments(ctx context.Context, q database.Querier, condition string, args ...any) ([]Environment, error) {
	return database.Rows(ctx, q, func(e *Environment) []any { return []any{&e.ID, &e.Name, database.JSON(&e.Rules)} },
		`SELECT id, name, rules FROM environments WHERE `+condition, args...)
}

// Environments lists a repository's, by name.
func (r Repository) Environments(ctx context.Context, q database.Querier) ([]Environment, error) {
	return environments(ctx, q, `repository_id = $1 ORDER BY name_key`, r.ID)
}

// Environment finds one, ignoring case.
func (r Repository) Environment(ctx context.Context, q database.Querier, name string) (Environment, error) {
	found, err := environments(ctx, q, `repository_id = $1 AND name_key = $2`, r.ID, strings.ToLower(name))
	return database.First(found, err, usererr.NotFound.Errorf("%s has no environment '%.255s'; 'baton environment set' makes one", r.Name, name))
}

// SetEnvironment creates an environment, or replaces its rules.
func (r Repository) SetEnvironment(tx *database.Tx, name string, rules Rules) error {
	if name == "" || name != strings.TrimSpace(name) || len(name) > maxEnvironmentName || strings.ContainsFunc(name, unicode.IsControl) {
		return usererr.Invalid.Errorf("an environment's name has 1 to %d characters, and no space at either end", maxEnvironmentName)
	}
	if max(len(rules.Reviewers), len(rules.Branches), len(rules.Tags)) > maxRuleEntries {
		return usererr.Invalid.Errorf("an environment may have %d each of reviewers, branches and tags", maxRuleEntries)
	}
	for _, pattern := range slices.Concat(rules.Branches, rules.Tags) {
		if pattern == "" || strings.HasPrefix(pattern, "refs/") || !doublestar.ValidatePattern(pattern) {
			return usererr.Invalid.Errorf("'%.255s' is no pattern for a branch or a tag; expected one like main or release/*", pattern)
		}
	}
	rules.RequiresApproval = cmp.Or(rules.RequiresApproval, len(rules.Reviewers) > 0, rules.PreventSelfReview)
	for _, list := range []*[]string{&rules.Reviewers, &rules.Branches, &rules.Tags} {
		*list = append([]string{}, *list...)
	}
	tx.Exec(`INSERT INTO environments (id, repository_id, name, name_key, rules) VALUES ($1, $2, $3, $4, $5) ON CONFLICT (repository_id, name_key) DO UPDATE SET rules = $5`,
		tx.Next("environments"), r.ID, name, strings.ToLower(name), database.JSON(rules))
	return nil
}

// DeleteEnvironment removes an environment with its secrets and variables.
func (r Repository) DeleteEnvironment(tx *database.Tx, e Environment) {
	tx.Exec(`DELETE FROM environments WHERE id = $1`, e.ID)
	secrets.Drop(tx, secrets.Environment(r.Name, e.Name))
}
