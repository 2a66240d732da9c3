package api

import (
	"baton/internal/refusal"
	"baton/internal/source"
	"baton/internal/vault"
)

// Value is the body that sets a secret or a variable.
type Value struct {
	Value *string `json:"value"`
}

// withScope finds whose secrets or variables a path is about.
func withScope(kind vault.Kind, handle func(*call, vault.Kind, vault.Scope) error) func(*call) error {
	return func(c *call) error {
		switch owner, name := c.r.PathValue("owner"), c.r.PathValue("environment"); {
		case name != "":
			if _, err := c.repository.Environment(c.ctx, c.DB, name); err != nil {
				return err
			}
			return handle(c, kind, vault.Environment(c.repository.Name, name))
		case c.repository.ID != 0:
			return handle(c, kind, vault.Of(c.repository.Name))
		case len(owner) > 100 || !source.ValidName(owner+"/name"):
			return refusal.Invalid.Errorf("an owner's name is the part of a repository's before the slash")
		default:
			return handle(c, kind, vault.Of(owner))
		}
	}
}

func (c *call) listValues(kind vault.Kind, scope vault.Scope) error {
	all, err := c.Vault.List(c.ctx, kind, scope)
	return listAll(c, string(kind), all, err, asIs)
}

func (c *call) setValue(kind vault.Kind, scope vault.Scope) error {
	var in Value
	if err := c.read(&in); err != nil {
		return err
	} else if in.Value == nil {
		return refusal.Invalid.Errorf("'value' is needed")
	}
	return c.done(c.Vault.Set(c.ctx, kind, scope, c.r.PathValue("name"), *in.Value))
}

func (c *call) removeValue(kind vault.Kind, scope vault.Scope) error {
	return c.done(c.Vault.Delete(c.ctx, kind, scope, c.r.PathValue("name")))
}
