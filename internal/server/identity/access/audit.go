package access

import (
	"baton/internal/storage/database"
	"context"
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
func (s Store) Record(ctx context.Context, e Entry) error {
	return s.DB.Write(ctx, func(tx *database.Tx) error {
		tx.Exec(`INSERT INTO audit (id, created_at, actor, action, target, address, allowed) VALUES ($1, $2, $3, $4, $5, $6, $7)`,
			tx.Next("audit"), database.At(time.Now()), e.Actor, e.Action, e.Target, e.Address, e.Allowed)
		return nil
	})
}

// Audit lists entries, the newest first, and counts them all.
func (s Store) Audit(ctx context.Context, page database.Page) ([]Entry, int, error) {
	total, err := database.Value[int](ctx, s.DB, `SELECT COUNT(*) FROM audit`)
	if err != nil {
		return nil, 0, err
	}
	entries, err := database.Rows(ctx, s.DB, func(e *Entry) []any {
		return []any{&e.ID, &e.Created, &e.Actor, &e.Action, &e.Target, &e.Address, &e.Allowed}
	},
		`SELECT id, created_at, actor, action, target, address, allowed FROM audit ORDER BY id DESC`+page.Clause())
	return entries, total, err
}

// Sweep removes the entries that are too old to keep.
func (s Store) Sweep(ctx context.Context, now time.Time) error {
	_, err := s.DB.Change(ctx, `DELETE FROM audit WHERE created_at < $1`, database.At(now.Add(-auditRetention)))
	return err
}
