package triggers

import (
	"baton/internal/forge"
	"baton/internal/server/repos"
	"baton/internal/storage/database"
	"context"
	"fmt"
	"time"
)

// correctTimes takes back the moments that were stored while the clock was ahead. It leaves those within the overlap,
// so that a clock that is set back a little repeats no tick.
func (s *Service) correctTimes(ctx context.Context) error {
	now := time.Now()
	if err := s.correctTicks(ctx, now); err != nil {
		return err
	}

	latestDue := database.At(now.Add(max(s.standInDelay(), forge.LongestWait) + overlap))
	latest := database.At(now.Add(overlap))
	const query = `
		SELECT EXISTS (SELECT 1 FROM deliveries WHERE due_at > $1)
		OR EXISTS (SELECT 1 FROM deliveries WHERE received_at > $2)`
	anyAhead, err := database.Value[bool](ctx, s.db, query, latestDue, latest)
	if err != nil {
		return fmt.Errorf("look for deliveries whose times lie in the future: %w", err)
	}
	if !anyAhead {
		return nil
	}
	return s.db.Write(ctx, func(tx *database.Tx) error {
		tx.Exec(`UPDATE deliveries SET due_at = $2 WHERE due_at > $1`, latestDue, tx.Now())
		tx.Exec(`UPDATE deliveries SET received_at = $2 WHERE received_at > $1`, latest, tx.Now())
		return nil
	})
}

func (s *Service) correctTicks(ctx context.Context, now time.Time) error {
	later, err := ticks(ctx, s.db, `due_at > $1`, database.At(now.Add(overlap)))
	if err != nil {
		return err
	}
	for _, t := range later {
		if !t.due.After(t.schedule.next(now.Add(overlap)).Time) {
			continue
		}
		err := s.db.Write(ctx, func(tx *database.Tx) error {
			if !t.advance(tx, now) {
				return nil
			}
			scheduled, err := repos.WorkflowByID(ctx, tx, t.schedule.workflowID)
			if err != nil {
				return err
			}
			repository, err := repos.RepositoryByID(ctx, tx, scheduled.RepositoryID)
			tx.Afterwards(func() {
				s.log.Warn("tick taken back", "repository", repository.Name, "workflow", scheduled.Path, "stored", t.due.Time)
			})
			return err
		})
		if err != nil {
			return fmt.Errorf("take back a tick of workflow %d: %w", t.schedule.workflowID, err)
		}
	}
	return nil
}
