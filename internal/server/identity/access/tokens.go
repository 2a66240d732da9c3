// Package access says who may do what on a server, and records what they did.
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

// Role is what a token may do.
type Role string

// Each of the first three includes those before it. A runner's token is good for nothing else.
const (
	Read   Role = "read"
	Write  Role = "write"
	Admin  Role = "admin"
	Runner Role = "runner"
)

// Allows reports whether the role includes another.
func (r Role) Allows(needed Role) bool {
	people := []Role{Read, Write, Admin}
	return r == needed || needed != Runner && slices.Index(people, r) >= slices.Index(people, needed)
}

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

// Store holds tokens and the audit log.
type Store struct{ DB database.DB }

func tokens(ctx context.Context, q database.Querier, condition string, args ...any) ([]Token, error) {
	return database.Rows(ctx, q, func(t *Token) []any {
		return []any{&t.ID, &t.Name, &t.Role, &t.Created, &t.Expires, &t.Revoked}
	},
		`SELECT id, name, role, created_at, expires_at, revoked_at FROM tokens WHERE `+condition, args...)
}

// Digest is how a random credential is stored. With 128 bits of chance in it, a slow hash would add nothing.
func Digest(credential string) string {
	sum := sha256.Sum256([]byte(credential))
	return hex.EncodeToString(sum[:])
}

// A name becomes github.actor, which workflows use unquoted.
var validName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z][\w.-]{0,63}$`) })

// Create makes a token, and returns its text this once. An empty name is made up, and a zero lifetime is unlimited.
func (s Store) Create(ctx context.Context, name string, role Role, lifetime time.Duration) (token Token, text string, err error) {
	switch {
	case !slices.Contains([]Role{Read, Write, Admin, Runner}, role):
		return token, "", usererr.Invalid.Errorf("a token's role is admin, write, read or runner")
	case name != "" && !validName().MatchString(name):
		return token, "", usererr.Invalid.Errorf("a token's name starts with a letter, and has up to 64 letters, digits, '.', '-' and '_'")
	}
	token = Token{Name: name, Role: role, Created: database.At(time.Now())}
	text = Prefix + rand.Text()
	if lifetime > 0 {
		token.Expires = database.At(time.Now().Add(lifetime))
	}
	err = s.DB.Write(ctx, func(tx *database.Tx) error {
		token.ID = tx.Next("tokens")
		if name == "" {
			token.Name = fmt.Sprintf("%s-%d", role, token.ID)
		}
		if !tx.Change(`INSERT INTO tokens (id, name, role, digest, created_at, expires_at) VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING`,
			token.ID, token.Name, role, Digest(text), token.Created, token.Expires) {
			return usererr.Conflict.Errorf("there is a token called '%s'; revoke it, or choose another name", token.Name)
		}
		return nil
	})
	return token, text, err
}

// Replace makes a token in place of any that has the name.
func (s Store) Replace(ctx context.Context, name string, role Role) (text string, err error) {
	err = s.Revoke(ctx, name)
	if err == nil || usererr.KindOf(err) == usererr.NotFound {
		_, text, err = s.Create(ctx, name, role, 0)
	}
	return text, err
}

// Adopt is Replace for a text that was made elsewhere. One that has been revoked stays so.
func (s Store) Adopt(ctx context.Context, name string, role Role, text string) error {
	return s.DB.Write(ctx, func(tx *database.Tx) error {
		known, err := database.Value[bool](ctx, tx, `SELECT TRUE FROM tokens WHERE digest = $1`, Digest(text))
		if now := database.At(time.Now()); !known {
			tx.Exec(`UPDATE tokens SET revoked_at = $2 WHERE revoked_at IS NULL AND lower(name) = $1`, name, now)
			tx.Exec(`INSERT INTO tokens (id, name, role, digest, created_at) VALUES ($1, $2, $3, $4, $5)`, tx.Next("tokens"), name, role, Digest(text), now)
		}
		return err
	})
}

// Authenticate returns the token that has the text, if it is in force.
func (s Store) Authenticate(ctx context.Context, text string) (Token, error) {
	if text == "" {
		return Token{}, usererr.Unauthenticated.Errorf("this needs a token")
	}
	return s.inForce(ctx, `digest = $1`, Digest(text))
}

func (s Store) inForce(ctx context.Context, condition string, value any) (Token, error) {
	found, err := tokens(ctx, s.DB, condition, value)
	token, err := database.First(found, err, usererr.Unauthenticated.Errorf("the token is not one that this server accepts here"))
	switch {
	case !token.Revoked.IsZero():
		return Token{}, usererr.Unauthenticated.Errorf("the token has been revoked")
	case !token.Expires.IsZero() && token.Expires.Before(time.Now()):
		return Token{}, usererr.Unauthenticated.Errorf("the token has expired")
	}
	return token, err
}

// Tokens lists those that have not been revoked.
func (s Store) Tokens(ctx context.Context) ([]Token, error) {
	return tokens(ctx, s.DB, `revoked_at IS NULL ORDER BY id`)
}

// Revoke ends the token that has a name or an id.
func (s Store) Revoke(ctx context.Context, nameOrID string) error {
	return s.DB.Write(ctx, func(tx *database.Tx) error {
		if !tx.Change(`UPDATE tokens SET revoked_at = $2 WHERE revoked_at IS NULL AND (lower(name) = lower($1) OR CAST(id AS TEXT) = $1)`, nameOrID, database.At(time.Now())) {
			return usererr.NotFound.Errorf("there is no token with that name or id")
		}
		return nil
	})
}
