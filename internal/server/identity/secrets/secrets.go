// Package secrets keeps the secrets and variables of owners, repositories and environments.
package secrets

import (
	"baton/internal/base/usererr"
	"baton/internal/storage/database"
	"baton/internal/workflow/expr"
	"context"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"
	"unicode/utf8"
)

const (
	// MaxValue is GitHub's limit on the size of one value.
	MaxValue = 48 << 10
	// maxPerScope is the highest of GitHub's limits on how many values there may be.
	maxPerScope = 1000
	// maxScopeSize bounds a scope's values as they are stored, since every run keeps a copy of the variables.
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

// Check returns the error with which Set would refuse a name or a value.
// The error never shows the name, which may be a value that was given in the wrong place.
func Check(name, value string) error {
	upper := strings.ToUpper(name)
	switch {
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
		overLimit := `SELECT COUNT(*) > $2 OR SUM(octet_length(value)) > $3 FROM ` + string(kind) + ` WHERE scope = $1`
		over, err := database.Value[bool](ctx, tx, overLimit, scope, maxPerScope, maxScopeSize)
		if err != nil {
			return fmt.Errorf("measure the %s of %s: %w", kind, scope, err)
		}
		if over {
			return usererr.TooLarge.Errorf("%s may have %d %s, of %d MiB together", scope, maxPerScope, kind, maxScopeSize>>20)
		}
		return nil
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

// Drop removes all that a scope holds. For a repository, that includes the values of its environments.
func Drop(tx *database.Tx, scope Scope) {
	isEnvironment := strings.Contains(string(scope), ":")
	for _, kind := range []Kind{Secrets, Variables} {
		tx.Exec(`DELETE FROM `+string(kind)+` WHERE scope = $1`, scope)
		if !isEnvironment {
			tx.Exec(`DELETE FROM `+string(kind)+` WHERE substr(scope, 1, length($1)) = $1`, scope+":")
		}
	}
}

// entries returns a scope's values as they are stored, so that secrets are still sealed.
func entries(ctx context.Context, q database.Querier, kind Kind, scope Scope) ([]Entry, error) {
	query := `SELECT name, value, updated_at FROM ` + string(kind) + ` WHERE scope = $1 ORDER BY name`
	found, err := database.Rows(ctx, q, func(e *Entry) []any { return []any{&e.Name, &e.Value, &e.Updated} }, query, scope)
	if err != nil {
		return nil, fmt.Errorf("read the %s of %s: %w", kind, scope, err)
	}
	return found, nil
}

// List returns what one scope holds, by name. It leaves out the values of secrets.
func (v *Vault) List(ctx context.Context, kind Kind, scope Scope) ([]Entry, error) {
	all, err := entries(ctx, v.db, kind, scope)
	if err != nil {
		return nil, err
	}
	if kind == Secrets {
		for i := range all {
			all[i].Value = nil
		}
	}
	return all, nil
}

// Values returns the values of several scopes. Where two have the same name, the later scope wins.
func (v *Vault) Values(ctx context.Context, q database.Querier, kind Kind, scopes ...Scope) (*expr.Object, error) {
	values := expr.NewObject()
	for _, scope := range scopes {
		all, err := entries(ctx, q, kind, scope)
		if err != nil {
			return nil, err
		}
		for _, entry := range all {
			value := *entry.Value
			if kind == Secrets {
				value, err = v.Unseal(label(scope, entry.Name), value)
				if err != nil {
					return nil, err
				}
			}
			values.SetString(entry.Name, value)
		}
	}
	return values, nil
}
