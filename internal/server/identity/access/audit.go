package access

import (
	"baton/internal/storage/database"
	"context"
	"fmt"
	"time"
)

// auditRetention outlasts a yearly review.
const auditRetention = 400 * 24 * time.Hour

// Entry is one change that somebody made, or was not allowed to make. Its JSON is stable.
type Entry struct {
	ID      int64         `json:"id"`
	Created database.Time `json:"created_at"`
	Actor   string        `json:"actor"`
	Action  string        `json:"action"`
	Target  string        `json:"target"`
	Address string        `json:"address"`
	Allowed bool          `json:"allowed"`
}

// Record adds an entry to the audit log.
func (s *Store) Record(ctx context.Context, e Entry) error {
	return s.db.Write(ctx, func(tx *database.Tx) error {
		tx.Exec(`INSERT INTO audit (id, created_at, actor, action, target, address, allowed) VALUES ($1, $2, $3, $4, $5, $6, $7)`,
			tx.Next("audit"), database.At(time.Now()), e.Actor, e.Action, e.Target, e.Address, e.Allowed)
		return nil
	})
}

// Audit returns a page of the audit log, the newest entry first, and counts all of the entries.
func (s *Store) Audit(ctx context.Context, page database.Page) ([]Entry, int, error) {
	total, err := database.Value[int](ctx, s.db, `SELECT COUNT(*) FROM audit`)
	if err != nil {
		return nil, 0, fmt.Errorf("count the audit log: %w", err)
	}

	const query = `SELECT id, created_at, actor, action, target, address, allowed FROM audit ORDER BY id DESC`
	fields := func(e *Entry) []any {
		return []any{&e.ID, &e.Created, &e.Actor, &e.Action, &e.Target, &e.Address, &e.Allowed}
	}
	entries, err := database.Rows(ctx, s.db, fields, query+page.Clause())
	if err != nil {
		return nil, 0, fmt.Errorf("read the audit log: %w", err)
	}
	return entries, total, nil
}

// Sweep removes the entries that are too old to keep.
func (s *Store) Sweep(ctx context.Context, now time.Time) error {
	_, err := s.db.Change(ctx, `DELETE FROM audit WHERE created_at < $1`, database.At(now.Add(-auditRetention)))
	return err
}
