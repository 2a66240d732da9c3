package triggers

import (
	"baton/internal/base/notify"
	"baton/internal/forge"
	"baton/internal/server/forges"
	"baton/internal/server/repos"
	"context"
	"fmt"
	"time"
)

// catchUp names a lane in which the server looks for what has happened without a webhook arriving.
// An App has one record of webhooks for all of its repositories, and then repositoryID is 0.
type catchUp struct{ forgeID, repositoryID int64 }

// catchUpProgress is how far such a lane has got.
type catchUpProgress struct {
	// reached is when its last look that succeeded began. It is zero before the first.
	reached time.Time
	problem string
}

// catchUpWithForges begins a look in each lane, and records how far each forge's slowest lane has got.
func (s *Service) catchUpWithForges(ctx context.Context) error {
	if err := repos.NoteIDsAtForge(ctx, s.db); err != nil {
		return err
	}
	if err := s.forges.CorrectTimes(ctx, overlap); err != nil {
		return err
	}
	all, err := s.forges.All(ctx)
	if err != nil {
		return err
	}

	for _, connection := range all {
		lanes, err := s.lanesOf(ctx, connection)
		if err != nil {
			return err
		}
		reached := time.Now()
		for _, lane := range lanes {
			if own := s.progressOf(lane).reached; own.Before(reached) {
				reached = own
			}
			s.catchUpCrew.ask(lane)
		}
		if reached.After(connection.CaughtUp.Time) {
			if err := s.forges.NoteCaughtUp(ctx, connection, reached); err != nil {
				return fmt.Errorf("record the catching up with %s: %w", connection.Name, err)
			}
		}
	}
	return nil
}

func (s *Service) lanesOf(ctx context.Context, connection forges.Connection) ([]catchUp, error) {
	connected, err := repos.ConnectedTo(ctx, s.db, connection.ID)
	if err != nil {
		return nil, err
	}
	if connection.Kind == repos.GitHubApp && len(connected) > 0 {
		return []catchUp{{forgeID: connection.ID}}, nil
	}
	lanes := make([]catchUp, len(connected))
	for i, repository := range connected {
		lanes[i] = catchUp{forgeID: connection.ID, repositoryID: repository.ID}
	}
	return lanes, nil
}

// progressOf returns how far a lane has got. A moment that the clock has been set back behind does not count.
func (s *Service) progressOf(lane catchUp) catchUpProgress {
	s.mu.Lock()
	defer s.mu.Unlock()
	progress := s.progress[lane]
	if progress.reached.After(time.Now()) {
		progress.reached = time.Time{}
	}
	return progress
}

// catchUpAndReport takes one look, and records how that went. It logs a problem once.
func (s *Service) catchUpAndReport(ctx context.Context, lane catchUp) error {
	connection, err := s.forges.ByID(ctx, lane.forgeID)
	if err != nil {
		return err
	}
	log := s.log.With("forge", connection.Name)
	var repository repos.Repository
	if lane.repositoryID != 0 {
		repository, err = repos.RepositoryByID(ctx, s.db, lane.repositoryID)
		if err != nil {
			return err
		}
		log = log.With("repository", repository.Name)
	}

	progress := s.progressOf(lane)
	since := connection.CaughtUp.Time
	if progress.reached.After(since) {
		since = progress.reached
	}
	began := time.Now().Round(0) // It is compared by the wall clock, as the forge's times are.
	failure := notify.Contain(func() error { return s.look(ctx, connection, repository, since.Add(-overlap)) })
	switch {
	case failure == nil:
		progress = catchUpProgress{reached: began}
	case ctx.Err() == nil && failure.Error() != progress.problem:
		progress.problem = failure.Error()
		log.Warn("catching up failed", "error", failure)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.progress[lane] = progress
	return failure
}

// look fetches an App's failed webhooks. Without an App, it lists one repository's pull requests.
func (s *Service) look(ctx context.Context, connection forges.Connection, repository repos.Repository, since time.Time) error {
	client, err := s.forges.Open(connection)
	if err != nil {
		return err
	}
	if app, isApp := client.(forge.App); isApp {
		return s.fetchMissedWebhooks(ctx, connection, app, since)
	}
	return s.findMissedPulls(ctx, client, repository, since)
}
