package forges

import (
	"baton/internal/forge"
	"baton/internal/server/repos"
	"baton/internal/storage/database"
	"baton/internal/workflow/expr"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"
)

const (
	// sightingLasts is how long a repository is taken to be where it was last seen, if its forge's API is down.
	sightingLasts = 10 * time.Minute
	// briefWait is how long the forge gets to say where such a repository is.
	briefWait = 5 * time.Second
)

// NoteSighting records that a repository's forge has just shown it under the name that the server knows.
func (s *Service) NoteSighting(repositoryID int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sightings[repositoryID] = time.Now()
}

func (s *Service) wasJustSighted(repositoryID int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.sightings[repositoryID]) < sightingLasts
}

// Locate asks a repository's forge what the repository is called now, and returns it with that name and URL, which it stores.
// It fails if the repository is gone or has another owner. Nothing may be fetched then, since its name may be a stranger's.
func (s *Service) Locate(ctx context.Context, r repos.Repository) (repos.Repository, error) {
	if r.ForgeID == 0 {
		return r, nil
	}
	client, err := s.OpenByID(ctx, r.ForgeID)
	if err != nil {
		return repos.Repository{}, err
	}

	sighted := s.wasJustSighted(r.ID)
	wait := forge.Timeout
	if sighted {
		wait = briefWait
	}
	asking, stop := context.WithTimeout(ctx, wait)
	defer stop()
	known := r.AtForge()
	facts, err := forge.Find(asking, client, known)
	status := forge.StatusOf(err)
	const adopt = "run 'baton repo set %s --forge %s'"
	switch {
	case status == http.StatusNotFound:
		const gone = "the forge no longer shows %s (id %d); to go on with a new repository of that name, " + adopt
		return repos.Repository{}, s.lose(r, fmt.Errorf(gone, known.Name, known.ID, r.Name, r.Forge))
	case err != nil && sighted && (status == 0 || status >= http.StatusInternalServerError):
		return r, nil
	case err != nil:
		return repos.Repository{}, fmt.Errorf("ask the forge where %s is: %w", known.Name, err)
	case !haveSameOwner(facts, r.Facts):
		const transferred = "it has been transferred to %s; to let the new owner's code use its secrets, " + adopt
		return repos.Repository{}, s.lose(r, fmt.Errorf(transferred, facts.Get("full_name"), r.Name, r.Forge))
	}

	if forge.RepositoryOf(facts.Value()) != known {
		r.SetFacts(facts)
		if err := s.saveFacts(ctx, r); err != nil {
			return repos.Repository{}, fmt.Errorf("record the new name of %s: %w", r.Name, err)
		}
	}
	s.NoteSighting(r.ID)
	return r, nil
}

// lose forgets where a repository was last seen, and returns the reason.
func (s *Service) lose(r repos.Repository, reason error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.sightings, r.ID)
	return reason
}

func haveSameOwner(a, b *expr.Object) bool {
	return a.Value().At("owner", "id").Number() == b.Value().At("owner", "id").Number()
}

// saveFacts stores a repository's facts, and keeps what an administrator has changed meanwhile.
func (s *Service) saveFacts(ctx context.Context, r repos.Repository) error {
	return s.db.Write(ctx, func(tx *database.Tx) error {
		current, err := repos.RepositoryByID(ctx, tx, r.ID)
		if err != nil {
			return err
		}
		if current.ForgeID != r.ForgeID || current.AtForge().ID != r.AtForge().ID {
			return errors.New("it has just been connected anew")
		}
		current.SetFacts(r.Facts)
		current.Update(tx)
		return nil
	})
}
