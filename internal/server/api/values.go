package api

import (
	"baton/internal/base/usererr"
	"baton/internal/server/identity/secrets"
	"baton/internal/source/git"
)

// Value is the body that sets a secret or a variable.
type Value struct {
	Value *string `json:"value"`
}

// withScope finds whose secrets or variables a path is about.
func withScope(kind secrets.Kind, handle func(*call, secrets.Kind, secrets.Scope) error) func(*call) error {
	return func(c *call) error {
		switch owner, name := c.r.PathValue("owner"), c.r.PathValue("environment"); {
		case name != "":
			if _, err := c.repository.Environment(c.ctx, c.DB, name); err != nil {
				return err
			}
			return handle(c, kind, secrets.Environment(c.repository.Name, name))
		case c.repository.ID != 0:
			return handle(c, kind, secrets.Of(c.repository.Name))
		case len(owner) > 100 || !git.ValidName(owner+"/name"):
			return usererr.Invalid.Errorf("an owner's name is the part of a repository's before the slash")
		default:
			return handle(c, kind, secrets.Of(owner))
		}
	}
}

func (c *call) listValues(kind secrets.Kind, scope secrets.Scope) error {
	all, err := c.Vault.List(c.ctx, kind, scope)
	return listAll(c, string(kind), all, err, asIs)
}

func (c *call) setValue(kind secrets.Kind, scope secrets.Scope) error {
	var in Value
	if err := c.read(&in); err != nil {
		return err
	} else if in.Value == nil {
		return usererr.Invalid.Errorf("'value' is needed")
	}
	return c.done(c.Vault.Set(c.ctx, kind, scope, c.r.PathValue("name"), *in.Value))
}

func (c *call) removeValue(kind secrets.Kind, scope secrets.Scope) error {
	return c.done(c.Vault.Delete(c.ctx, kind, scope, c.r.PathValue("name")))
}
