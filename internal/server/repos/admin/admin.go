// Package admin adds, changes and removes a server's repositories and their environments.
// Such a change reaches beyond the repository's own rows: to its mirror, its triggers, its checks, its runs and its caches.
package admin

import (
	"baton/internal/base/usererr"
	"baton/internal/server/forges"
	"baton/internal/server/identity/access"
	"baton/internal/server/identity/secrets"
	"baton/internal/server/repos"
	"baton/internal/server/repos/mirror"
	"baton/internal/server/runs/store"
	"baton/internal/source/git"
	"baton/internal/storage/cache"
	"baton/internal/storage/database"
	"baton/internal/workflow/expr"
	"context"
	"errors"
	"fmt"
	"time"
)

const maxRepositoryName = 200

// Triggers starts the runs of the repositories.
type Triggers interface {
	// Indexer reads the workflows of a commit of the default branch, and returns the write that records them.
	Indexer(ctx context.Context, repository repos.Repository, commit string) (func(*database.Tx) error, error)
	// RememberPulls keeps pull requests that are open already from starting runs.
	RememberPulls(ctx context.Context, tx *database.Tx, repository repos.Repository, pulls []expr.Value) error
	// PauseSyncs waits until the repository is not being fetched, and keeps it so until resume is called.
	PauseSyncs(repositoryID int64) (resume func())
}

// Checks holds what forges have not been told yet.
type Checks interface {
	DropForOtherForges(tx *database.Tx, repository repos.Repository)
}

// Purger removes runs that have ended, with their logs and artifacts.
type Purger interface {
	Purge(ctx context.Context, runIDs ...int64) error
}

// Caches holds what actions/cache has saved.
type Caches interface {
	Prune(ctx context.Context, repository string, usedBefore time.Time, quota int64) ([]cache.Entry, error)
}

// Tokens lists the tokens, whose names are the reviewers of environments.
type Tokens interface {
	Tokens(ctx context.Context) ([]access.Token, error)
}

// Config is what a Service works with.
type Config struct {
	DB       database.DB
	Vault    *secrets.Vault
	Forges   *forges.Service
	Mirrors  *mirror.Store
	Triggers Triggers
	Checks   Checks
	Purger   Purger
	Caches   Caches
	Tokens   Tokens
}

// Service makes an administrator's changes to repositories. It is safe for concurrent use.
type Service struct {
	db       database.DB
	vault    *secrets.Vault
	forges   *forges.Service
	mirrors  *mirror.Store
	triggers Triggers
	checks   Checks
	purger   Purger
	caches   Caches
	tokens   Tokens
}

// New returns the service.
func New(config Config) *Service {
	return &Service{
		db:       config.DB,
		vault:    config.Vault,
		forges:   config.Forges,
		mirrors:  config.Mirrors,
		triggers: config.Triggers,
		checks:   config.Checks,
		purger:   config.Purger,
		caches:   config.Caches,
		tokens:   config.Tokens,
	}
}

// Add mirrors a repository. What the repository holds already starts no runs.
func (s *Service) Add(ctx context.Context, settings repos.Settings) (repos.Repository, error) {
	hasSource := settings.URL != nil || settings.NamesForge()
	if !git.ValidName(settings.Name) || len(settings.Name) > maxRepositoryName || !hasSource {
		const rule = "a repository needs a url or a forge, and a name of the form OWNER/NAME in letters, digits, '.', '-' and '_'"
		return repos.Repository{}, usererr.Invalid.Errorf(rule)
	}
	r := repos.Repository{
		Name:          settings.Name,
		DefaultBranch: "main",
		PollSeconds:   int(repos.DefaultPoll.Seconds()),
		Created:       database.At(time.Now()),
	}
	_, err := repos.RepositoryNamed(ctx, s.db, r.Name)
	if err == nil {
		return repos.Repository{}, r.ErrExists()
	}
	if usererr.KindOf(err) != usererr.NotFound {
		return repos.Repository{}, err
	}

	link, err := s.connect(ctx, r, settings)
	if err != nil {
		return repos.Repository{}, err
	}
	err = s.db.Write(ctx, func(tx *database.Tx) error {
		r.ID = repos.NewID(tx)
		return s.apply(&r, settings, link)
	})
	if err != nil {
		return repos.Repository{}, err
	}
	if err := s.fetchAndInsert(ctx, &r, link); err != nil {
		return repos.Repository{}, errors.Join(err, s.mirrors.Remove(r.ID))
	}
	return r, nil
}

func (s *Service) fetchAndInsert(ctx context.Context, r *repos.Repository, link forgeLink) error {
	tips, err := s.mirrors.Update(ctx, *r, nil)
	if err != nil {
		return r.ErrUnreachable(err)
	}
	r.DefaultBranch = tips.DefaultBranch
	index, err := s.triggers.Indexer(ctx, *r, tips.Refs[r.DefaultRef()])
	if err != nil {
		return err
	}

	return s.db.Write(ctx, func(tx *database.Tx) error {
		if err := r.Insert(tx); err != nil {
			return err
		}
		for ref, commit := range tips.Refs {
			r.MoveRef(tx, ref, "", commit)
		}
		if err := index(tx); err != nil {
			return err
		}
		return s.triggers.RememberPulls(ctx, tx, *r, link.openPulls)
	})
}

// Set changes a repository's settings, and returns the repository as it is then.
func (s *Service) Set(ctx context.Context, r repos.Repository, settings repos.Settings) (repos.Repository, error) {
	if settings.Name != "" {
		return repos.Repository{}, usererr.Invalid.Errorf("a repository cannot be renamed")
	}
	link, err := s.connect(ctx, r, settings)
	if err != nil {
		return repos.Repository{}, err
	}

	var changed repos.Repository
	err = s.db.Write(ctx, func(tx *database.Tx) error {
		current, err := repos.RepositoryByID(ctx, tx, r.ID)
		if err != nil {
			return err
		}
		if err := s.apply(&current, settings, link); err != nil {
			return err
		}
		current.Update(tx)
		changed = current
		s.checks.DropForOtherForges(tx, current)
		return s.triggers.RememberPulls(ctx, tx, current, link.openPulls)
	})
	if err != nil {
		return repos.Repository{}, err
	}
	return changed, nil
}

// Remove deletes a repository with all that belongs to it. It refuses while one of its runs is going on.
func (s *Service) Remove(ctx context.Context, r repos.Repository) error {
	unfinished, err := store.AnyUnfinishedRun(ctx, s.db, r.ID)
	if err != nil {
		return fmt.Errorf("look for runs of %s that have not ended: %w", r.Name, err)
	}
	if unfinished != 0 {
		return usererr.Conflict.Errorf("run %d of %s has not ended; cancel it first", unfinished, r.Name)
	}

	// The runs and the caches go first, so that a failure leaves a repository that can be removed again.
	runs, err := store.RunsOfRepository(ctx, s.db, r.ID)
	if err != nil {
		return fmt.Errorf("list the runs of %s: %w", r.Name, err)
	}
	if err := s.purger.Purge(ctx, runs...); err != nil {
		return err
	}
	if _, err := s.caches.Prune(ctx, r.Key(), time.Now(), 0); err != nil {
		return fmt.Errorf("remove the caches of %s: %w", r.Name, err)
	}

	// If a run has started meanwhile, its runners learn that their leases are gone.
	resume := s.triggers.PauseSyncs(r.ID)
	defer resume()
	err = s.db.Write(ctx, func(tx *database.Tx) error {
		r.Delete(tx)
		return nil
	})
	if err != nil {
		return fmt.Errorf("remove %s: %w", r.Name, err)
	}
	return s.mirrors.Remove(r.ID)
}

// SetWorkflowDisabled stops events from starting a workflow, or lets them again.
func (s *Service) SetWorkflowDisabled(ctx context.Context, w repos.Workflow, disabled bool) error {
	return w.SetDisabled(ctx, s.db, disabled)
}
