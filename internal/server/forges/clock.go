package forges

import (
	"baton/internal/forge"
	"baton/internal/storage/database"
	"context"
	"fmt"
	"time"
)

// recordLasts is how far back GitHub's record of webhooks goes.
const recordLasts = 3 * 24 * time.Hour

// CorrectTimes takes back the moments that were stored while the clock was ahead by more than some leeway.
func (s *Service) CorrectTimes(ctx context.Context, leeway time.Duration) error {
	now := time.Now()
	latest := database.At(now.Add(leeway))
	latestWrite := database.At(now.Add(forge.LongestWait + leeway))
	const query = `SELECT id FROM forges WHERE caught_up_at > $1 OR next_write_at > $2`
	ahead, err := database.Column[int64](ctx, s.db, query, latest, latestWrite)
	if err != nil {
		return fmt.Errorf("look for forges whose times lie in the future: %w", err)
	}
	if len(ahead) == 0 {
		return nil
	}

	// Nobody knows when such a forge was really last caught up with, so the next look goes as far back as it can.
	earliest := database.At(now.Add(-recordLasts))
	return s.db.Write(ctx, func(tx *database.Tx) error {
		tx.Exec(`UPDATE forges SET next_write_at = 0 WHERE next_write_at > $1`, latestWrite)
		tx.Exec(`
			UPDATE forges SET caught_up_at = CASE WHEN created_at > $2 AND created_at < $1 THEN created_at ELSE $2 END
			WHERE caught_up_at > $1`, latest, earliest)
		for _, id := range ahead {
			s.outbox.RetryNow(tx, id)
		}
		return nil
	})
}
