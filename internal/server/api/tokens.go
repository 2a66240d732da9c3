package api

import (
	"baton/internal/server/identity/access"
	"baton/internal/server/identity/oidc"
	"baton/internal/storage/database"
	"context"
	"net/http"
	"time"
)

// NewToken is the body that asks for a token. With no lifetime, the token lasts until it is revoked.
type NewToken struct {
	Name     string      `json:"name,omitempty"`
	Role     access.Role `json:"role"`
	Lifetime uint32      `json:"lifetime_seconds,omitempty"`
}

// CreatedToken is the one answer that has a token's text.
type CreatedToken struct {
	access.Token
	Text string `json:"token"`
}

func (a *API) whoami(c *call) error {
	type identity struct {
		access.Token
		Version string `json:"server_version"`
	}
	return c.ok(identity{Token: c.caller.Token, Version: a.Version})
}

func (a *API) listTokens(c *call) error {
	all, err := a.Access.Tokens(c.ctx)
	if err != nil {
		return err
	}
	return replyWithList(c, "tokens", all)
}

func (a *API) createToken(c *call) error {
	var in NewToken
	if err := c.read(&in); err != nil {
		return err
	}
	token, text, err := a.Access.Create(c.ctx, in.Name, in.Role, time.Duration(in.Lifetime)*time.Second)
	if err != nil {
		return err
	}
	c.target += "/" + token.Name + " (" + string(token.Role) + ")"
	return c.reply(http.StatusCreated, CreatedToken{Token: token, Text: text})
}

func (a *API) revokeToken(c *call) error {
	if err := a.Access.Revoke(c.ctx, c.path("token")); err != nil {
		return err
	}
	return c.noContent()
}

func (a *API) listAudit(c *call) error {
	return replyWithPage(c, "entries", func(page database.Page) ([]access.Entry, int, error) {
		return a.Access.Audit(c.ctx, page)
	})
}

// SigningKeys holds the keys that sign the identity tokens of jobs.
type SigningKeys interface {
	Keys(ctx context.Context) ([]oidc.Key, error)
	Replace(ctx context.Context) error
}

func (a *API) listSigningKeys(c *call) error {
	keys, err := a.SigningKeys.Keys(c.ctx)
	if err != nil {
		return err
	}
	return replyWithList(c, "keys", keys)
}

func (a *API) replaceSigningKeys(c *call) error {
	if err := a.SigningKeys.Replace(c.ctx); err != nil {
		return err
	}
	return c.noContent()
}
