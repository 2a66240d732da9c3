package access

import (
	"baton/internal/base/usererr"
	"baton/internal/storage/database"
	"context"
	"crypto/rand"
	"time"
)

// Open starts a browser's session, and returns its key. A holder without an ID has no token of its own.
func (s Store) Open(ctx context.Context, holder Token, lifetime time.Duration) (key string, err error) {
	key = rand.Text()
	return key, s.DB.Write(ctx, func(tx *database.Tx) error {
		tx.Exec(`DELETE FROM sessions WHERE expires_at < $1`, database.At(time.Now()))
		tx.Exec(`INSERT INTO sessions (digest, token_id, name, role, expires_at) VALUES ($1, $2, $3, $4, $5)`,
			Digest(key), holder.ID, holder.Name, holder.Role, database.At(time.Now().Add(lifetime)))
		return nil
	})
}

// Holder returns whose a session is. It lasts no longer than its token.
func (s Store) Holder(ctx context.Context, key string) (Token, error) {
	found, err := database.Rows(ctx, s.DB, func(t *Token) []any { return []any{&t.ID, &t.Name, &t.Role} },
		`SELECT token_id, name, role FROM sessions WHERE digest = $1 AND expires_at > $2`, Digest(key), database.At(time.Now()))
	holder, err := database.First(found, err, usererr.Unauthenticated.Errorf("the session has ended"))
	if err != nil || holder.ID == 0 {
		return holder, err
	}
	return s.inForce(ctx, `id = $1`, holder.ID)
}

// Close ends a session.
func (s Store) Close(ctx context.Context, key string) error {
	_, err := s.DB.Change(ctx, `DELETE FROM sessions WHERE digest = $1`, Digest(key))
	return err
}
