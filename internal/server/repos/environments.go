package repos

import (
	"baton/internal/base/usererr"
	"baton/internal/server/identity/secrets"
	"baton/internal/storage/database"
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

// Admits returns why a ref may not deploy, or "" if it may.
func (r Rules) Admits(ref string) (objection string) {
	if len(r.Branches) == 0 && len(r.Tags) == 0 {
		return ""
	}

	kind := "ref"
	name := ref
	var patterns []string
	if branch, isBranch := strings.CutPrefix(ref, "refs/heads/"); isBranch {
		kind = "branch"
		name = branch
		patterns = r.Branches
	} else if tag, isTag := strings.CutPrefix(ref, "refs/tags/"); isTag {
		kind = "tag"
		name = tag
		patterns = r.Tags
	}
	for _, pattern := range patterns {
		if doublestar.MatchUnvalidated(pattern, name) {
			return ""
		}
	}
	return fmt.Sprintf("The %s '%s' is not allowed to deploy", kind, name)
}

// MayReview returns why someone may not review a run that starter began, or "" if they may.
func (r Rules) MayReview(reviewer, starter string) (objection string) {
	isListed := slices.ContainsFunc(r.Reviewers, func(name string) bool { return strings.EqualFold(name, reviewer) })
	switch {
	case len(r.Reviewers) > 0 && !isListed:
		return "its reviewers are " + strings.Join(r.Reviewers, ", ")
	case r.PreventSelfReview && strings.EqualFold(reviewer, starter):
		return "whoever started the run may not review it"
	}
	return ""
}

func (r Rules) check() error {
	if max(len(r.Reviewers), len(r.Branches), len(r.Tags)) > maxRuleEntries {
		return usererr.Invalid.Errorf("an environment may have %d each of reviewers, branches and tags", maxRuleEntries)
	}
	for _, pattern := range slices.Concat(r.Branches, r.Tags) {
		if pattern == "" || strings.HasPrefix(pattern, "refs/") || !doublestar.ValidatePattern(pattern) {
			const refusal = "'%.255s' is no pattern for a branch or a tag; expected one like main or release/*"
			return usererr.Invalid.Errorf(refusal, pattern)
		}
	}
	return nil
}

func environments(ctx context.Context, q database.Querier, condition string, args ...any) ([]Environment, error) {
	fields := func(e *Environment) []any { return []any{&e.ID, &e.Name, database.JSON(&e.Rules)} }
	found, err := database.Rows(ctx, q, fields, `SELECT id, name, rules FROM environments WHERE `+condition, args...)
	if err != nil {
		return nil, fmt.Errorf("read environments: %w", err)
	}
	return found, nil
}

// Environments lists the repository's environments, by name.
func (r Repository) Environments(ctx context.Context, q database.Querier) ([]Environment, error) {
	return environments(ctx, q, `repository_id = $1 ORDER BY name_key`, r.ID)
}

// Environment finds one of the repository's environments by its name, ignoring case.
func (r Repository) Environment(ctx context.Context, q database.Querier, name string) (Environment, error) {
	absent := usererr.NotFound.Errorf("%s has no environment '%.255s'; 'baton environment set' makes one", r.Name, name)
	found, err := environments(ctx, q, `repository_id = $1 AND name_key = $2`, r.ID, strings.ToLower(name))
	return database.First(found, err, absent)
}

// SetEnvironment creates an environment, or replaces its rules.
func (r Repository) SetEnvironment(tx *database.Tx, name string, rules Rules) error {
	isPlain := name == strings.TrimSpace(name) && !strings.ContainsFunc(name, unicode.IsControl)
	if name == "" || len(name) > maxEnvironmentName || !isPlain {
		const refusal = "an environment's name has 1 to %d characters, and no space at either end"
		return usererr.Invalid.Errorf(refusal, maxEnvironmentName)
	}
	if err := rules.check(); err != nil {
		return err
	}

	if len(rules.Reviewers) > 0 || rules.PreventSelfReview {
		rules.RequiresApproval = true
	}
	// An empty list must be [] in JSON, and not null.
	rules.Reviewers = append([]string{}, rules.Reviewers...)
	rules.Branches = append([]string{}, rules.Branches...)
	rules.Tags = append([]string{}, rules.Tags...)
	tx.Exec(`
		INSERT INTO environments (id, repository_id, name, name_key, rules) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (repository_id, name_key) DO UPDATE SET rules = $5`,
		tx.Next("environments"), r.ID, name, strings.ToLower(name), database.JSON(rules))
	return nil
}

// DeleteEnvironment removes an environment with its secrets and variables.
func (r Repository) DeleteEnvironment(tx *database.Tx, e Environment) {
	tx.Exec(`DELETE FROM environments WHERE id = $1`, e.ID)
	secrets.Drop(tx, secrets.Environment(r.Name, e.Name))
}
