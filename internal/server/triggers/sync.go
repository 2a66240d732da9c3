package triggers

import (
	"baton/internal/base/logs"
	"baton/internal/server/repos"
	"baton/internal/storage/database"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"
)

// maxNewPolls is how many repositories one round of polling may begin to fetch.
const maxNewPolls = 8

// syncer lets one sync of a repository run at a time. A sync answers all who asked for one before it began.
type syncer struct {
	// turn is held during a sync, and guards began and err.
	turn  sync.Mutex
	began time.Time
	err   error

	// mu guards the count of those who wait for a sync, and the moment at which that last changed.
	mu      sync.Mutex
	waiting int
	changed time.Time
}

func (s *syncer) addWaiting(change int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting += change
	s.changed = time.Now()
}

// idleFor reports whether no sync has been going on for some time.
func (s *syncer) idleFor(duration time.Duration) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.waiting == 0 && time.Since(s.changed) >= duration
}

func (s *Service) syncerOf(repositoryID int64) *syncer {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.syncers[repositoryID] == nil {
		s.syncers[repositoryID] = &syncer{}
	}
	return s.syncers[repositoryID]
}

// PauseSyncs waits until a repository is not being fetched, and keeps it so until resume is called.
func (s *Service) PauseSyncs(repositoryID int64) (resume func()) {
	syncer := s.syncerOf(repositoryID)
	syncer.turn.Lock()
	return syncer.turn.Unlock
}

// Sync fetches a repository, and starts the runs for what was pushed. The end of ctx ends only the wait for that.
func (s *Service) Sync(ctx context.Context, repositoryID int64) error {
	select {
	case err := <-s.beginSync(repositoryID):
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// beginSync asks for a sync, and returns the channel that gets its result.
func (s *Service) beginSync(repositoryID int64) <-chan error {
	syncer := s.syncerOf(repositoryID)
	asked := time.Now()
	done := make(chan error, 1)
	syncer.addWaiting(1)
	s.workers.Go(func() {
		defer syncer.addWaiting(-1)
		syncer.turn.Lock()
		defer syncer.turn.Unlock()
		if !syncer.began.After(asked) {
			syncer.began = time.Now()
			syncer.err = s.syncAndRecord(s.lifetime, repositoryID)
		}
		done <- syncer.err
	})
	return done
}

// poll begins a sync of the repositories that have gone without one for as long as their settings allow.
func (s *Service) poll(ctx context.Context) error {
	all, err := repos.Repositories(ctx, s.db)
	if err != nil {
		return err
	}
	begun := 0
	for _, repository := range all {
		interval := time.Duration(repository.PollSeconds) * time.Second
		if begun < maxNewPolls && interval > 0 && s.syncerOf(repository.ID).idleFor(interval) {
			s.beginSync(repository.ID)
			begun++
		}
	}
	return nil
}

// syncAndRecord syncs a repository, and records how that went. It logs a problem once.
func (s *Service) syncAndRecord(ctx context.Context, repositoryID int64) error {
	repository, err := repos.RepositoryByID(ctx, s.db, repositoryID)
	if err != nil {
		return err
	}
	problem := ""
	failure := s.fetchAndStart(ctx, repository)
	if failure != nil {
		problem = fmt.Sprintf("%.500s", logs.OneLine(failure.Error()))
	}
	if problem == repository.Problem || ctx.Err() != nil {
		return failure
	}

	s.log.Warn("repository's state changed", "repository", repository.Name, "reachable", problem == "", "problem", problem)
	return errors.Join(failure, repository.SetProblem(ctx, s.db, problem))
}

// fetchAndStart updates a repository's mirror, and acts on every ref that has moved.
func (s *Service) fetchAndStart(ctx context.Context, repository repos.Repository) error {
	known, err := repository.Refs(ctx, s.db)
	if err != nil {
		return err
	}
	tips, err := s.mirrors.Update(ctx, repository, known)
	if err != nil {
		return err
	}
	defaultChanged := tips.DefaultBranch != repository.DefaultBranch
	if !defaultChanged && maps.Equal(tips.Refs, known) {
		return nil
	}

	repository.DefaultBranch = tips.DefaultBranch
	defaultRef := repository.DefaultRef()
	trunk, err := s.readTree(ctx, repository.ID, tips.Refs[defaultRef])
	if err != nil {
		return err
	}
	if defaultChanged || known[defaultRef] != tips.Refs[defaultRef] {
		if err := s.db.Write(ctx, func(tx *database.Tx) error { return index(ctx, tx, repository, trunk) }); err != nil {
			return err
		}
	}

	var failures []error // One ref's failure holds up no other.
	for _, move := range movesBetween(known, tips.Refs) {
		failures = append(failures, s.push(ctx, repository, trunk, move))
	}
	return errors.Join(failures...)
}
