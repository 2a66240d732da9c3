package access

import (
	"baton/internal/base/usererr"
	"baton/internal/storage/database"
	"context"
	"crypto/rand"
	"fmt"
	"time"
)

// OpenSession starts a browser's session, and returns its key. A holder without an ID has signed in through a provider.
func (s *Store) OpenSession(ctx context.Context, holder Token, lifetime time.Duration) (string, error) {
	key := rand.Text()
	now := time.Now()
	err := s.db.Write(ctx, func(tx *database.Tx) error {
		tx.Exec(`DELETE FROM sessions WHERE expires_at < $1`, database.At(now))
		tx.Exec(`INSERT INTO sessions (digest, token_id, name, role, expires_at) VALUES ($1, $2, $3, $4, $5)`,
			Digest(key), holder.ID, holder.Name, holder.Role, database.At(now.Add(lifetime)))
		return nil
	})
	if err != nil {
		return "", fmt.Errorf("open a session for '%s': %w", holder.Name, err)
	}
	return key, nil
}

// SessionHolder returns whom a session belongs to. A session lasts no longer than the token that opened it.
func (s *Store) SessionHolder(ctx context.Context, key string) (Token, error) {
	const query = `SELECT token_id, name, role FROM sessions WHERE digest = $1 AND expires_at > $2`
	fields := func(t *Token) []any { return []any{&t.ID, &t.Name, &t.Role} }
	holders, err := database.Rows(ctx, s.db, fields, query, Digest(key), database.At(time.Now()))
	if err != nil {
		return Token{}, fmt.Errorf("read a session: %w", err)
	}
	if len(holders) == 0 {
		return Token{}, usererr.Unauthenticated.Errorf("the session has ended")
	}
	if holders[0].ID == 0 {
		return holders[0], nil
	}

	found, err := s.tokensWhere(ctx, `id = $1`, holders[0].ID)
	if err != nil {
		return Token{}, err
	}
	return inForce(found)
}

// CloseSession ends a session.
func (s *Store) CloseSession(ctx context.Context, key string) error {
	_, err := s.db.Change(ctx, `DELETE FROM sessions WHERE digest = $1`, Digest(key))
	return err
}
