package triggers

import (
	"baton/internal/base/logs"
	"baton/internal/base/notify"
	"baton/internal/base/usererr"
	"baton/internal/server/repos"
	"baton/internal/storage/database"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// PauseSyncs waits until a repository is not being fetched, and keeps it so until resume is called.
func (s *Service) PauseSyncs(repositoryID int64) (resume func()) {
	return s.fetchCrew.pause(repositoryID)
}

// Sync fetches a repository, and starts the runs for what was pushed. It also tries the pushes that wait after a failure,
// and fails if any still waits. The end of ctx ends only the wait for that.
func (s *Service) Sync(ctx context.Context, r repos.Repository) error {
	if err := s.fetchCrew.ask(r.ID).wait(ctx); err != nil {
		return r.ErrUnreachable(err)
	}
	pushes := queue{repositoryID: r.ID, source: fromPolling}
	if err := pushes.endPauses(ctx, s.db); err != nil {
		return err
	}
	if err := s.drain(ctx, pushes); err != nil {
		return err
	}

	failed, found, err := pushes.firstFailed(ctx, s.db)
	if err != nil || !found {
		return err
	}
	const waits = "the server cannot act on a push to %s, and will try again (delivery %d): %s"
	return usererr.Invalid.Errorf(waits, r.Name, failed.ID, strings.TrimPrefix(failed.Outcome, waitingPrefix))
}

// fetchAndIndex brings a repository's mirror and its list of workflows up to date. Only the fetch's failure is its own.
func (s *Service) fetchAndIndex(ctx context.Context, repositoryID int64) error {
	if err := s.fetchCrew.ask(repositoryID).wait(ctx); err != nil {
		return err
	}
	_ = s.drain(ctx, queue{repositoryID: repositoryID, source: fromPolling}) // What fails there is tried again by itself.
	return nil
}

// poll begins a fetch of the repositories that have gone without one for as long as their settings allow.
func (s *Service) poll(ctx context.Context) error {
	all, err := repos.Repositories(ctx, s.db)
	if err != nil {
		return err
	}
	type candidate struct {
		id        int64
		lastEnded time.Time
		failing   bool
	}
	var due []candidate
	for _, repository := range all {
		interval := time.Duration(repository.PollSeconds) * time.Second
		lane := s.fetchCrew.state(repository.ID)
		switch {
		case interval == 0 || lane.busy || time.Since(lane.ended) < interval:
		case lane.troubled:
			s.fetchCrew.ask(repository.ID)
		default:
			due = append(due, candidate{id: repository.ID, lastEnded: lane.ended, failing: repository.Problem != ""})
		}
	}

	// Few polls may queue for a prompt worker, so that a fetch for a webhook or a dispatch is never far behind.
	// After a start, the repositories that were failing before come last.
	slices.SortStableFunc(due, func(a, b candidate) int {
		switch {
		case !a.lastEnded.Equal(b.lastEnded) || a.failing == b.failing:
			return a.lastEnded.Compare(b.lastEnded)
		case a.failing:
			return 1
		default:
			return -1
		}
	})
	room := max(promptWorkers-int(s.fetchCrew.queued.Load()), 0)
	for _, next := range due[:min(len(due), room)] {
		s.fetchCrew.ask(next.id)
	}
	return nil
}

// fetchAndReport fetches a repository, and records how that went. It logs a problem once.
func (s *Service) fetchAndReport(ctx context.Context, repositoryID int64) error {
	repository, err := repos.RepositoryByID(ctx, s.db, repositoryID)
	if err != nil {
		return err
	}
	problem := ""
	failure := notify.Contain(func() error { return s.fetch(ctx, repository) })
	if failure != nil {
		problem = fmt.Sprintf("%.500s", logs.OneLine(failure.Error()))
	}
	if problem == repository.Problem || ctx.Err() != nil {
		return failure
	}

	s.log.Warn("repository's state changed", "repository", repository.Name, "reachable", problem == "", "problem", problem)
	return errors.Join(failure, repository.SetProblem(ctx, s.db, problem))
}

// fetch updates a repository's mirror, and leaves a delivery for every ref that has moved. It reads no workflow.
func (s *Service) fetch(ctx context.Context, repository repos.Repository) error {
	known, err := repository.Refs(ctx, s.db)
	if err != nil {
		return err
	}
	tips, err := s.mirrors.Update(ctx, repository, known)
	if err != nil {
		return err
	}

	if tips.DefaultBranch != repository.DefaultBranch {
		repository.DefaultBranch = tips.DefaultBranch
		err := s.db.Write(ctx, func(tx *database.Tx) error {
			repository.SaveDefaultBranch(tx)
			if known[repository.DefaultRef()] == tips.Refs[repository.DefaultRef()] { // Otherwise its move asks for that.
				askForIndex(tx, repository)
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("record the default branch: %w", err)
		}
	}
	moves := movesBetween(known, tips.Refs)
	if len(moves) > 0 {
		defer s.inbox.Raise()
	}
	return s.recordMoves(ctx, repository, moves)
}
