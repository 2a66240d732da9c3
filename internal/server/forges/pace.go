package forges

import (
	"baton/internal/server/repos"
	"baton/internal/storage/database"
	"context"
	"time"
)

// GitHub allows 80 writes a minute. One a second, after a burst, stays below that.
const (
	// Pace is the time between two writes to a forge.
	Pace  = time.Second
	burst = 15
)

// ReadyForWrite returns the ids of the forges that may be written to now.
func (s *Service) ReadyForWrite(ctx context.Context) ([]int64, error) {
	return database.Column[int64](ctx, s.db, `SELECT id FROM forges WHERE next_write_at <= $1`, database.At(time.Now()))
}

// CountWrite moves on the moment from which the forge may be written to again.
func (c Connection) CountWrite(tx *database.Tx, now time.Time) {
	if c.Kind == repos.Gitea { // Gitea has no limit.
		return
	}
	earliest := database.At(now.Add(-burst * Pace))
	tx.Exec(`UPDATE forges SET next_write_at = CASE WHEN next_write_at > $2 THEN next_write_at ELSE $2 END + $3 WHERE id = $1`,
		c.ID, earliest, Pace.Milliseconds())
}

// PauseWrites keeps every server from writing to the forge until a moment.
func (c Connection) PauseWrites(tx *database.Tx, until time.Time) {
	tx.Exec(`UPDATE forges SET next_write_at = $2 WHERE id = $1 AND next_write_at < $2`, c.ID, database.At(until))
}
