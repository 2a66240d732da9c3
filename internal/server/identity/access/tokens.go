package access

import (
	"baton/internal/base/usererr"
	"baton/internal/storage/database"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"time"
)

// Prefix starts every token, so that scanners can find one that has leaked.
const Prefix = "baton_"

// Token is what is known of a token, which does not include its text. Its JSON is stable.
type Token struct {
	ID int64 `json:"id"`
	// Name is the actor in runs, approvals and the audit log.
	Name    string        `json:"name"`
	Role    Role          `json:"role"`
	Created database.Time `json:"created_at"`
	Expires database.Time `json:"expires_at,omitzero"`
	Revoked database.Time `json:"revoked_at,omitzero"`
}

// Store holds tokens, sessions and the audit log. It is safe for concurrent use.
type Store struct{ db database.DB }

// NewStore returns the store in a database.
func NewStore(db database.DB) *Store { return &Store{db: db} }

func (s *Store) tokensWhere(ctx context.Context, condition string, args ...any) ([]Token, error) {
	const query = `SELECT id, name, role, created_at, expires_at, revoked_at FROM tokens WHERE `
	fields := func(t *Token) []any { return []any{&t.ID, &t.Name, &t.Role, &t.Created, &t.Expires, &t.Revoked} }
	found, err := database.Rows(ctx, s.db, fields, query+condition, args...)
	if err != nil {
		return nil, fmt.Errorf("read tokens: %w", err)
	}
	return found, nil
}

// Digest returns the form in which a random credential is stored. It has 128 random bits, so a slow hash would add nothing.
func Digest(credential string) string {
	sum := sha256.Sum256([]byte(credential))
	return hex.EncodeToString(sum[:])
}

// validName is strict because a token's name becomes github.actor, which workflows use without quotes.
var validName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z][\w.-]{0,63}$`) })

// Create makes a token, and returns its text this once. It makes up a name if that is empty. A lifetime of zero is unlimited.
func (s *Store) Create(ctx context.Context, name string, role Role, lifetime time.Duration) (Token, string, error) {
	if !slices.Contains(Roles(), role) {
		return Token{}, "", usererr.Invalid.Errorf("a token's role is admin, write, read or runner")
	}
	if name != "" && !validName().MatchString(name) {
		const rule = "a token's name starts with a letter, and has up to 64 letters, digits, '.', '-' and '_'"
		return Token{}, "", usererr.Invalid.Errorf(rule)
	}

	text := Prefix + rand.Text()
	token := Token{Name: name, Role: role, Created: database.At(time.Now())}
	if lifetime > 0 {
		token.Expires = database.At(time.Now().Add(lifetime))
	}
	err := s.db.Write(ctx, func(tx *database.Tx) error {
		token.ID = tx.Next("tokens")
		if name == "" {
			token.Name = fmt.Sprintf("%s-%d", role, token.ID)
		}
		added := tx.Change(`
			INSERT INTO tokens (id, name, role, digest, created_at, expires_at) VALUES ($1, $2, $3, $4, $5, $6)
			ON CONFLICT DO NOTHING`, token.ID, token.Name, role, Digest(text), token.Created, token.Expires)
		if !added {
			return usererr.Conflict.Errorf("there is a token called '%s'; revoke it, or choose another name", token.Name)
		}
		return nil
	})
	if err != nil {
		return Token{}, "", err
	}
	return token, text, nil
}

// Replace makes a token in place of any that has the name, and returns its text.
func (s *Store) Replace(ctx context.Context, name string, role Role) (string, error) {
	if err := s.Revoke(ctx, name); err != nil && usererr.KindOf(err) != usererr.NotFound {
		return "", err
	}
	_, text, err := s.Create(ctx, name, role, 0)
	return text, err
}

// Adopt is Replace for a text that was made elsewhere. A text that has been revoked stays revoked.
func (s *Store) Adopt(ctx context.Context, name string, role Role, text string) error {
	return s.db.Write(ctx, func(tx *database.Tx) error {
		known, err := database.Value[bool](ctx, tx, `SELECT TRUE FROM tokens WHERE digest = $1`, Digest(text))
		if err != nil {
			return fmt.Errorf("look for the token '%s': %w", name, err)
		}
		if known {
			return nil
		}
		now := database.At(time.Now())
		tx.Exec(`UPDATE tokens SET revoked_at = $2 WHERE revoked_at IS NULL AND lower(name) = $1`, name, now)
		tx.Exec(`INSERT INTO tokens (id, name, role, digest, created_at) VALUES ($1, $2, $3, $4, $5)`,
			tx.Next("tokens"), name, role, Digest(text), now)
		return nil
	})
}

// Authenticate returns the token that has the text, if it is in force.
func (s *Store) Authenticate(ctx context.Context, text string) (Token, error) {
	if text == "" {
		return Token{}, usererr.Unauthenticated.Errorf("this needs a token")
	}
	found, err := s.tokensWhere(ctx, `digest = $1`, Digest(text))
	if err != nil {
		return Token{}, err
	}
	return inForce(found)
}

// inForce returns the token that a query has found, or why it does not count.
func inForce(found []Token) (Token, error) {
	if len(found) == 0 {
		return Token{}, usererr.Unauthenticated.Errorf("the token is not one that this server accepts here")
	}
	token := found[0]
	switch {
	case !token.Revoked.IsZero():
		return Token{}, usererr.Unauthenticated.Errorf("the token has been revoked")
	case !token.Expires.IsZero() && token.Expires.Before(time.Now()):
		return Token{}, usererr.Unauthenticated.Errorf("the token has expired")
	}
	return token, nil
}

// Tokens lists the tokens that have not been revoked, the oldest first.
func (s *Store) Tokens(ctx context.Context) ([]Token, error) {
	return s.tokensWhere(ctx, `revoked_at IS NULL ORDER BY id`)
}

// Revoke ends the token that has a name or an id.
func (s *Store) Revoke(ctx context.Context, nameOrID string) error {
	revoked, err := s.db.Change(ctx, `
		UPDATE tokens SET revoked_at = $2
		WHERE revoked_at IS NULL AND (lower(name) = lower($1) OR CAST(id AS TEXT) = $1)`, nameOrID, database.At(time.Now()))
	if err != nil {
		return fmt.Errorf("revoke a token: %w", err)
	}
	if !revoked {
		return usererr.NotFound.Errorf("there is no token with that name or id")
	}
	return nil
}
