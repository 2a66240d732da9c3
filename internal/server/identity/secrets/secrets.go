// Package secrets keeps the secrets and variables of owners, repositories and environments.
package secrets

import (
	"baton/internal/base/usererr"
	"baton/internal/storage/database"
	"baton/internal/workflow/expr"
	"context"
	"regexp"
	"strings"
	"sync"
	"time"
	"unicode/utf8"
)

// MaxValue is GitHub's limit, and maxPerScope the highest of its limits on how many there may be.
const (
	MaxValue    = 48 << 10
	maxPerScope = 1000
	// maxScopeSize is of the values as they are stored. Every run keeps a copy of the variables.
	maxScopeSize = 2 << 20
)

// Kind is secrets or variables.
type Kind string

// The kinds are also the names of their tables.
const (
	Secrets   Kind = "secrets"
	Variables Kind = "variables"
)

// Scope is whom a value belongs to.
type Scope string

// Of returns the scope of an "owner" or an "owner/name".
func Of(name string) Scope { return Scope(strings.ToLower(name)) }

// Environment returns the scope of one of a repository's environments.
func Environment(repository, name string) Scope { return Of(repository + ":" + name) }

// Around returns the scopes that every job of a repository sees, the widest first.
func Around(repository string) []Scope {
	owner, _, _ := strings.Cut(repository, "/")
	return []Scope{Of(owner), Of(repository)}
}

// Entry is a variable, or a secret without its value. Its JSON is stable.
type Entry struct {
	Name    string        `json:"name"`
	Value   *string       `json:"value,omitempty"`
	Updated database.Time `json:"updated_at"`
}

var validName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z_]\w{0,254}$`) })

// Check refuses what Set would. Its error never shows the name, which may be a value in the wrong place.
func Check(name, value string) error {
	switch upper := strings.ToUpper(name); {
	case !validName().MatchString(name):
		return usererr.Invalid.Errorf("a name has up to 255 letters, digits and '_', and does not start with a digit")
	case strings.HasPrefix(upper, "GITHUB_") && upper != "GITHUB_TOKEN":
		return usererr.Invalid.Errorf("of the names that start with GITHUB_, only GITHUB_TOKEN can be set")
	case len(value) > MaxValue:
		return usererr.TooLarge.Errorf("a value may have %d KiB", MaxValue>>10)
	case strings.Contains(value, "\x00") || !utf8.ValidString(value):
		return usererr.Invalid.Errorf("a value must be text; store binary data as base64")
	}
	return nil
}

// Set stores a value under its name in upper case, as GitHub does.
func (v *Vault) Set(ctx context.Context, kind Kind, scope Scope, name, value string) error {
	if err := Check(name, value); err != nil {
		return err
	}
	name = strings.ToUpper(name)
	if kind == Secrets {
		value = v.Seal(label(scope, name), value)
	}
	return v.db.Write(ctx, func(tx *database.Tx) error {
		tx.Exec(`INSERT INTO `+string(kind)+` (scope, name, value, updated_at) VALUES ($1, $2, $3, $4)
			ON CONFLICT (scope, name) DO UPDATE SET value = $3, updated_at = $4`, scope, name, value, database.At(time.Now()))
		over, err := database.Value[bool](ctx, tx, `SELECT COUNT(*) > $2 OR SUM(octet_length(value)) > $3 FROM `+string(kind)+` WHERE scope = $1`, scope, maxPerScope, maxScopeSize)
		if over {
			return usererr.TooLarge.Errorf("%s may have %d %s, of %d MiB together", scope, maxPerScope, kind, maxScopeSize>>20)
		}
		return err
	})
}

func label(scope Scope, name string) string { return "secret " + name + " of " + string(scope) }

// Delete removes a value.
func (v *Vault) Delete(ctx context.Context, kind Kind, scope Scope, name string) error {
	return v.db.Write(ctx, func(tx *database.Tx) error {
		if !tx.Change(`DELETE FROM `+string(kind)+` WHERE scope = $1 AND name = $2`, scope, strings.ToUpper(name)) {
			return usererr.NotFound.Errorf("none of the %s of %s has that name", kind, scope)
		}
		return nil
	})
}

// Drop removes all that a scope holds: for a repository, its environments' values too.
func Drop(tx *database.Tx, scope Scope) {
	for _, kind := range []Kind{Secrets, Variables} {
		tx.Exec(`DELETE FROM `+string(kind)+` WHERE scope = $1 OR $2 AND substr(scope, 1, length($3)) = $3`, scope, !strings.Contains(string(scope), ":"), scope+":")
	}
}

func entries(ctx context.Context, q database.Querier, kind Kind, scope Scope) ([]Entry, error) {
	return database.Rows(ctx, q, func(e *Entry) []any { return []any{&e.Name, &e.Value, &e.Updated} },
		`SELECT name, value, updated_at FROM `+string(kind)+` WHERE scope = $1 ORDER BY name`, scope)
}

// List returns what one scope holds.
func (v *Vault) List(ctx context.Context, kind Kind, scope Scope) ([]Entry, error) {
	all, err := entries(ctx, v.db, kind, scope)
	for i := range all {
		if kind == Secrets {
			all[i].Value = nil
		}
	}
	return all, err
}

// Values returns the values of several scopes, of which a later one wins.
func (v *Vault) Values(ctx context.Context, q database.Querier, kind Kind, scopes ...Scope) (*expr.Object, error) {
	values := expr.NewObject()
	for _, scope := range scopes {
		all, err := entries(ctx, q, kind, scope)
		for _, entry := range all {
			value := *entry.Value
			if kind == Secrets && err == nil {
				value, err = v.Unseal(label(scope, entry.Name), value)
			}
			values.SetString(entry.Name, value)
		}
		if err != nil {
			return nil, err
		}
	}
	return values, nil
}
