package admin

import (
	"baton/internal/base/usererr"
	"baton/internal/server/identity/access"
	"baton/internal/server/repos"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"context"
	"slices"
	"strings"
)

// SetEnvironment creates one of a repository's environments, or replaces its rules. It returns the environment as it is then.
func (s *Service) SetEnvironment(
	ctx context.Context, r repos.Repository, name string, rules repos.Rules,
) (repos.Environment, error) {
	if err := s.checkReviewers(ctx, rules.Reviewers); err != nil {
		return repos.Environment{}, err
	}
	if err := s.db.Write(ctx, func(tx *database.Tx) error { return r.SetEnvironment(tx, name, rules) }); err != nil {
		return repos.Environment{}, err
	}
	return r.Environment(ctx, s.db, name)
}

// checkReviewers refuses a reviewer who could never review.
func (s *Service) checkReviewers(ctx context.Context, reviewers []string) error {
	tokens, err := s.tokens.Tokens(ctx)
	if err != nil {
		return err
	}
	for _, reviewer := range reviewers {
		canReview := func(t access.Token) bool { return strings.EqualFold(t.Name, reviewer) && t.Role.Allows(access.Write) }
		if !slices.ContainsFunc(tokens, canReview) {
			const refusal = "no token that may write is called '%.100s'; make it first, with 'baton token create'"
			return usererr.Invalid.Errorf(refusal, reviewer)
		}
	}
	return nil
}

// RemoveEnvironment deletes an environment with its secrets and variables. It refuses while a job waits to deploy there.
func (s *Service) RemoveEnvironment(ctx context.Context, r repos.Repository, name string) error {
	return s.db.Write(ctx, func(tx *database.Tx) error {
		environment, err := r.Environment(ctx, tx, name)
		if err != nil {
			return err
		}
		waiting, err := store.RunWaitingToDeploy(ctx, tx, r.ID, environment.Name)
		if err != nil {
			return err
		}
		if waiting != 0 {
			return usererr.Conflict.Errorf("run %d waits to deploy to '%s'; review or cancel it first", waiting, environment.Name)
		}
		r.DeleteEnvironment(tx, environment)
		return nil
	})
}
