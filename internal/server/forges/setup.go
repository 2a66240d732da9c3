package forges

import (
	"baton/internal/base/usererr"
	"baton/internal/forge/github"
	"baton/internal/server/repos"
	"baton/internal/source/git"
	"cmp"
	"context"
	"encoding/json"
	"net/url"
	"strings"
	"time"
)

// SetupPath is the page that sends a browser to GitHub, and to which GitHub sends it back.
const SetupPath = "/-/github-app"

const setupLabel = "set-up of a GitHub App"

// NewApp asks for the guided set-up of a GitHub App. Its JSON is stable.
type NewApp struct {
	URL string `json:"url,omitempty"`
	// Organization is empty for an App of whoever is signed in to GitHub.
	Organization string `json:"organization,omitempty"`
}

// setup travels through the browser, sealed.
type setup struct {
	NewApp
	Name    string
	Expires time.Time
}

// BeginSetup returns the state that lets its holder make one forge, within an hour.
func (p *Pool) BeginSetup(ctx context.Context, name string, app NewApp) (string, error) {
	name = strings.ToLower(name)
	address, err := locate(name, cmp.Or(app.URL, "https://github.com"))
	if err != nil {
		return "", err
	} else if app.Organization != "" && !git.ValidName(app.Organization+"/name") {
		return "", usererr.Invalid.Errorf("an organization's name is the part of a repository's before the slash")
	}
	if _, err := repos.ForgeNamed(ctx, p.DB, name); usererr.KindOf(err) != usererr.NotFound {
		return "", cmp.Or(err, errTaken(name))
	}
	app.URL = address.String()
	text, _ := json.Marshal(setup{app, name, time.Now().Add(time.Hour)}) // plain data
	// GitHub hands the state back in a query, so it keeps to what no one needs to escape.
	return strings.NewReplacer("+", "-", "/", "_", "=", ".").Replace(p.Vault.Seal(setupLabel, string(text))), nil
}

func (p *Pool) resume(ctx context.Context, state string) (s setup, address *url.URL, err error) {
	text, err := p.Vault.Unseal(setupLabel, strings.NewReplacer("-", "+", "_", "/", ".", "=").Replace(state))
	if err != nil || json.Unmarshal([]byte(text), &s) != nil || time.Now().After(s.Expires) {
		return s, nil, usererr.Forbidden.Errorf("this link is damaged, or over an hour old; 'baton forge create-app' makes another")
	}
	if _, err := repos.ForgeNamed(ctx, p.DB, s.Name); usererr.KindOf(err) != usererr.NotFound {
		return s, nil, cmp.Or(err, errTaken(s.Name))
	}
	address, err = url.Parse(s.URL)
	return s, address, err
}

// SetupForm returns where a browser must post which manifest. Site is the server's own URL.
func (p *Pool) SetupForm(ctx context.Context, site, state string) (action, manifest string, err error) {
	s, address, err := p.resume(ctx, state)
	if err != nil {
		return "", "", err
	}
	app := github.Manifest{
		Name:     strings.TrimSpace("Baton " + s.Organization),
		Homepage: site,
		Webhook:  site + WebhookPath(s.Name),
		Redirect: site + SetupPath,
	}
	action, manifest = app.Form(address, s.Organization, state)
	return action, manifest, nil
}

// FinishSetup stores the App that GitHub has made, and returns the page that installs it.
func (p *Pool) FinishSetup(ctx context.Context, state, code string) (install string, err error) {
	s, address, err := p.resume(ctx, state)
	if err != nil {
		return "", err
	}
	credentials, install, err := github.Convert(ctx, address, code)
	if err != nil {
		return "", usererr.Invalid.Errorf("GitHub did not hand over the App: %v", err)
	}
	return install, p.save(context.WithoutCancel(ctx), &repos.Forge{
		Name: s.Name,
		Kind: repos.GitHubApp,
		URL:  s.URL,
	}, credentials)
}
