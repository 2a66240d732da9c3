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
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
)

const (
	callbackPath = "/-/oidc/callback"
	// loginCookie holds the state of a sign-in while the browser is at the provider, for up to loginLifetime.
	loginCookie     = "baton_login"
	loginLifetime   = 10 * time.Minute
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

// claims are what the provider says of someone who has signed in.
type claims struct {
	Email    string   `json:"email"`
	Verified bool     `json:"email_verified"`
	Groups   []string `json:"groups"`
}

// covers reports whether the grant is for someone. An address counts only if the provider has verified it.
func (g Grant) covers(c claims) bool {
	if group, isGroup := strings.CutPrefix(g.Who, "group:"); isGroup {
		return slices.Contains(c.Groups, group)
	}
	address := strings.ToLower(c.Email)
	who := strings.ToLower(g.Who)
	isInDomain := strings.HasPrefix(who, "@") && strings.HasSuffix(address, who)
	return c.Verified && (address == who || isInDomain)
}

// roleOf returns the highest role that someone is granted, or "".
func (p *Provider) roleOf(c claims) access.Role {
	var role access.Role
	for _, g := range p.Grants {
		if g.covers(c) && !role.Allows(g.Role) {
			role = g.Role
		}
	}
	return role
}

// discover asks the provider for its endpoints. That is done at each sign-in,
// so that a provider that is down does not keep the server from starting.
func (s *Server) discover(ctx context.Context) (*oidc.Provider, *oauth2.Config, error) {
	provider, err := oidc.NewProvider(ctx, s.Provider.Issuer)
	if err != nil {
		return nil, nil, err
	}
	return provider, &oauth2.Config{
		ClientID:     s.Provider.ClientID,
		ClientSecret: s.Provider.ClientSecret,
		Endpoint:     provider.Endpoint(),
		RedirectURL:  s.URL + callbackPath,
		Scopes:       append([]string{oidc.ScopeOpenID}, s.Provider.Scopes...),
	}, nil
}

// startLogin sends the browser to the provider.
func (s *Server) startLogin(p *page) error {
	ctx, cancel := context.WithTimeout(p.ctx, providerTimeout)
	defer cancel()
	_, config, err := s.discover(ctx)
	if err != nil {
		return err
	}

	state := rand.Text()
	nonce := rand.Text()
	verifier := oauth2.GenerateVerifier()
	login := url.Values{"state": {state}, "nonce": {nonce}, "verifier": {verifier}, "next": {p.query("next")}}
	p.setCookie(loginCookie, login.Encode(), loginLifetime)
	return p.redirect(config.AuthCodeURL(state, oidc.Nonce(nonce), oauth2.S256ChallengeOption(verifier)))
}

// finishLogin is where the provider sends the browser back to.
func (s *Server) finishLogin(p *page) error {
	encoded, _ := p.cookie(loginCookie)
	login, _ := url.ParseQuery(encoded) // A cookie that is missing or damaged has no state.
	p.setCookie(loginCookie, "", -time.Second)
	if login.Get("state") == "" || login.Get("state") != p.query("state") {
		const refusal = "this sign-in did not start in this browser at %s, or took over 10 minutes; try again"
		return usererr.Malformed.Errorf(refusal, s.URL)
	}
	if p.query("error") != "" {
		return usererr.Forbidden.Errorf("the provider refused: %.100s", p.query("error"))
	}

	identity, err := s.redeem(p.ctx, p.query("code"), login)
	if err != nil {
		return err
	}
	var c claims
	if err := identity.Claims(&c); err != nil {
		return err
	}

	// The name becomes github.actor. Its @ sets it apart from the name of every token.
	name := identity.Subject + "@oidc"
	if c.Verified && strings.Contains(c.Email, "@") {
		name = c.Email
	}
	role := s.Provider.roleOf(c)
	if role == "" {
		const refusal = "%.200s has no role here; an address counts only if the provider has verified it"
		return usererr.Forbidden.Errorf(refusal, cmp.Or(c.Email, name))
	}
	holder := access.Token{Name: unsafeInActor().ReplaceAllString(name, "_"), Role: role}
	return s.startSession(p, holder, providerSession, login.Get("next"))
}

// unsafeInActor matches what a shell could take for more than a word, and a "-" that would make the name a flag.
var unsafeInActor = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[^\w.@+-]|^-`) })

// redeem exchanges the provider's code for an identity token, and checks that the token belongs to this sign-in.
func (s *Server) redeem(ctx context.Context, code string, login url.Values) (*oidc.IDToken, error) {
	ctx, cancel := context.WithTimeout(ctx, providerTimeout)
	defer cancel()
	provider, config, err := s.discover(ctx)
	if err != nil {
		return nil, err
	}
	tokens, err := config.Exchange(ctx, code, oauth2.VerifierOption(login.Get("verifier")))
	if err != nil {
		return nil, err
	}

	signed, _ := tokens.Extra("id_token").(string)
	identity, err := provider.Verifier(&oidc.Config{ClientID: config.ClientID}).Verify(ctx, signed)
	if err != nil || identity.Nonce != login.Get("nonce") {
		s.Log.Warn("an identity token was refused", "error", err)
		return nil, usererr.Forbidden.Errorf("the provider's answer is not valid for this sign-in")
	}
	return identity, nil
}
