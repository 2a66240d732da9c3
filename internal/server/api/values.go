package api

import (
	"baton/internal/base/usererr"
	"baton/internal/server/identity/secrets"
	"baton/internal/source/git"
	"context"
)

const maxOwnerName = 100

// Values holds secrets and variables. It has no method that returns the value of a secret.
type Values interface {
	List(ctx context.Context, kind secrets.Kind, scope secrets.Scope) ([]secrets.Entry, error)
	Set(ctx context.Context, kind secrets.Kind, scope secrets.Scope, name, value string) error
	Delete(ctx context.Context, kind secrets.Kind, scope secrets.Scope, name string) error
}

// Value is the body that sets a secret or a variable.
type Value struct {
	Value *string `json:"value"`
}

// withScope returns a handler that finds whose secrets or variables the path is about, and then calls handle.
func withScope(kind secrets.Kind, handle func(*API, *call, secrets.Kind, secrets.Scope) error) handler {
	return func(a *API, c *call) error {
		scope, err := a.scopeOf(c)
		if err != nil {
			return err
		}
		return handle(a, c, kind, scope)
	}
}

func (a *API) scopeOf(c *call) (secrets.Scope, error) {
	if name := c.path("environment"); name != "" {
		if _, err := a.Repositories.Environment(c.ctx, c.repository, name); err != nil {
			return "", err
		}
		return secrets.Environment(c.repository.Name, name), nil
	}
	if c.repository.ID != 0 {
		return secrets.Of(c.repository.Name), nil
	}
	owner := c.path("owner")
	if len(owner) > maxOwnerName || !git.ValidName(owner+"/name") {
		return "", usererr.Invalid.Errorf("an owner's name is the part of a repository's before the slash")
	}
	return secrets.Of(owner), nil
}

func (a *API) listValues(c *call, kind secrets.Kind, scope secrets.Scope) error {
	all, err := a.Values.List(c.ctx, kind, scope)
	if err != nil {
		return err
	}
	return replyWithList(c, string(kind), all)
}

func (a *API) setValue(c *call, kind secrets.Kind, scope secrets.Scope) error {
	var in Value
	if err := c.read(&in); err != nil {
		return err
	}
	if in.Value == nil {
		return usererr.Invalid.Errorf("'value' is needed")
	}
	if err := a.Values.Set(c.ctx, kind, scope, c.path("name"), *in.Value); err != nil {
		return err
	}
	return c.noContent()
}

func (a *API) removeValue(c *call, kind secrets.Kind, scope secrets.Scope) error {
	if err := a.Values.Delete(c.ctx, kind, scope, c.path("name")); err != nil {
		return err
	}
	return c.noContent()
}
