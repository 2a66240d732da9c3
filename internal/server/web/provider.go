package web

import (
	"baton/internal/base/usererr"
	"baton/internal/server/identity/access"
	"cmp"
	"context"
	"crypto/rand"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
)

const (
	loginCookie     = "baton_login"
	providerTimeout = 15 * time.Second
)

// Provider is an OpenID Connect provider, and whom it lets in.
type Provider struct {
	Issuer, ClientID, ClientSecret string
	Scopes                         []string
	Grants                         []Grant
}

// Grant gives a role to an address, an "@domain" or a "group:NAME".
type Grant struct {
	Role access.Role
	Who  string
}

type claims struct {
	Email    string   `json:"email"`
	Verified bool     `json:"email_verified"`
	Groups   []string `json:"groups"`
}

// roleOf returns the highest that is granted, or "".
func (p *Provider) roleOf(c claims) (role access.Role) {
	for _, g := range p.Grants {
		group, isGroup := strings.CutPrefix(g.Who, "group:")
		address := strings.ToLower(c.Email)
		who := strings.ToLower(g.Who)
		granted := isGroup && slices.Contains(c.Groups, group) || !isGroup && c.Verified && (address == who || who[0] == '@' && strings.HasSuffix(address, who))
		if granted && !role.Allows(g.Role) {
			role = g.Role
		}
	}
	return role
}

// discover asks at each sign-in, so that a provider that is down does not keep the server from starting.
func (s Server) discover(ctx context.Context) (*oidc.Provider, *oauth2.Config, error) {
	provider, err := oidc.NewProvider(ctx, s.Provider.Issuer)
	if err != nil {
		return nil, nil, err
	}
	return provider, &oauth2.Config{
		ClientID:     s.Provider.ClientID,
		ClientSecret: s.Provider.ClientSecret,
		Endpoint:     provider.Endpoint(),
		RedirectURL:  string(s.Site) + "/-/oidc/callback",
		Scopes:       append([]string{oidc.ScopeOpenID}, s.Provider.Scopes...),
	}, nil
}

func (s Server) startLogin(p *page) error {
	ctx, cancel := context.WithTimeout(p.ctx, providerTimeout)
	defer cancel()
	_, config, err := s.discover(ctx)
	if err != nil {
		return err
	}
	login := url.Values{
		"state":    {rand.Text()},
		"nonce":    {rand.Text()},
		"verifier": {oauth2.GenerateVerifier()},
		"next":     {p.query("next")},
	}
	p.setCookie(loginCookie, login.Encode(), 10*time.Minute)
	return p.redirect(config.AuthCodeURL(login.Get("state"), oidc.Nonce(login.Get("nonce")), oauth2.S256ChallengeOption(login.Get("verifier"))))
}

func (s Server) finishLogin(p *page) error {
	var login url.Values
	if cookie, _ := p.r.Cookie(loginCookie); cookie != nil {
		login, _ = url.ParseQuery(cookie.Value) // what is wrong has no state
	}
	p.setCookie(loginCookie, "", -time.Second)
	if login.Get("state") == "" || login.Get("state") != p.query("state") {
		return usererr.Malformed.Errorf("this sign-in did not start in this browser at %s, or took over 10 minutes; try again", s.Site)
	} else if p.query("error") != "" {
		return usererr.Forbidden.Errorf("the provider refused: %.100s", p.query("error"))
	}
	ctx, cancel := context.WithTimeout(p.ctx, providerTimeout)
	defer cancel()
	provider, config, err := s.discover(ctx)
	if err != nil {
		return err
	}
	tokens, err := config.Exchange(ctx, p.query("code"), oauth2.VerifierOption(login.Get("verifier")))
	if err != nil {
		return err
	}
	signed, _ := tokens.Extra("id_token").(string)
	identity, err := provider.Verifier(&oidc.Config{ClientID: config.ClientID}).Verify(ctx, signed)
	if err != nil || identity.Nonce != login.Get("nonce") {
		s.Log.Warn("an identity token was refused", "error", err)
		return usererr.Forbidden.Errorf("the provider's answer is not valid for this sign-in")
	}
	var c claims
	if err := identity.Claims(&c); err != nil {
		return err
	}
	// The name becomes github.actor. Its @ sets it apart from every token's.
	name := identity.Subject + "@oidc"
	if c.Verified && strings.Contains(c.Email, "@") {
		name = c.Email
	}
	holder := access.Token{Name: regexp.MustCompile(`[^\w.@+-]|^-`).ReplaceAllString(name, "_"), Role: s.Provider.roleOf(c)}
	if holder.Role == "" {
		return usererr.Forbidden.Errorf("%.200s has no role here; an address counts only if the provider has verified it", cmp.Or(c.Email, name))
	}
	return s.admit(p, holder, providerSession, login.Get("next"))
}
