package api

import (
	"baton/internal/server/identity/access"
	"baton/internal/storage/database"
	"net/http"
	"time"
)

// NewToken is the body that asks for one. With no lifetime it lasts until it is revoked.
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

func (c *call) whoami() error {
	return c.ok(struct {
		access.Token
		Version string `json:"server_version"`
	}{c.token, c.Version}, nil)
}

func (c *call) listTokens() error {
	all, err := c.Access.Tokens(c.ctx)
	return listAll(c, "tokens", all, err, asIs)
}

func (c *call) createToken() error {
	var in NewToken
	if err := c.read(&in); err != nil {
		return err
	}
	token, text, err := c.Access.Create(c.ctx, in.Name, in.Role, time.Duration(in.Lifetime)*time.Second)
	c.target += "/" + token.Name + " (" + string(token.Role) + ")"
	return c.reply(http.StatusCreated, CreatedToken{token, text}, err)
}

func (c *call) revokeToken() error { return c.done(c.Access.Revoke(c.ctx, c.r.PathValue("token"))) }

func (c *call) listAudit() error {
	return list(c, "entries", func(page database.Page) ([]access.Entry, int, error) { return c.Access.Audit(c.ctx, page) })
}
