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

// SetupPath is the page that sends a browser to GitHub to make an App, and to which GitHub sends it back.
const SetupPath = "/-/github-app"

const (
	setupLabel    = "set-up of a GitHub App"
	setupLifetime = time.Hour
)

// NewApp asks for the guided set-up of a GitHub App. Its JSON is stable.
type NewApp struct {
	URL string `json:"url,omitempty"`
	// Organization is empty for an App of whoever is signed in to GitHub.
	Organization string `json:"organization,omitempty"`
}

// setup is the state of a guided set-up. It travels through the browser, sealed.
type setup struct {
	NewApp
	Name    string
	Expires time.Time
}

// BeginSetup returns the state that lets its holder make one connection, within an hour.
func (s *Service) BeginSetup(ctx context.Context, name string, app NewApp) (string, error) {
	name = strings.ToLower(name)
	address, err := checkNameAndURL(name, cmp.Or(app.URL, githubURL))
	if err != nil {
		return "", err
	}
	if app.Organization != "" && !git.ValidName(app.Organization+"/name") {
		return "", usererr.Invalid.Errorf("an organization's name is the part of a repository's before the slash")
	}
	if err := s.checkNameIsFree(ctx, name); err != nil {
		return "", err
	}

	app.URL = address.String()
	text, _ := json.Marshal(setup{NewApp: app, Name: name, Expires: time.Now().Add(setupLifetime)}) // Plain data always encodes.
	// GitHub hands the state back in a query, so it keeps to the characters that nobody needs to escape.
	return strings.NewReplacer("+", "-", "/", "_", "=", ".").Replace(s.vault.Seal(setupLabel, string(text))), nil
}

func (s *Service) checkNameIsFree(ctx context.Context, name string) error {
	_, err := s.Named(ctx, name)
	switch {
	case err == nil:
		return errTaken(name)
	case usererr.KindOf(err) == usererr.NotFound:
		return nil
	default:
		return err
	}
}

// resumeSetup reads a state that BeginSetup has returned, and the address of its GitHub.
func (s *Service) resumeSetup(ctx context.Context, state string) (setup, *url.URL, error) {
	refusal := usererr.Forbidden.Errorf("this link is damaged, or over an hour old; 'baton forge create-app' makes another")
	text, err := s.vault.Unseal(setupLabel, strings.NewReplacer("-", "+", "_", "/", ".", "=").Replace(state))
	if err != nil {
		return setup{}, nil, refusal
	}
	var begun setup
	if err := json.Unmarshal([]byte(text), &begun); err != nil || time.Now().After(begun.Expires) {
		return setup{}, nil, refusal
	}
	if err := s.checkNameIsFree(ctx, begun.Name); err != nil {
		return setup{}, nil, err
	}
	address, err := url.Parse(begun.URL)
	return begun, address, err
}

// SetupForm returns the address to which a browser must post, and the manifest that it must post there.
func (s *Service) SetupForm(ctx context.Context, serverURL, state string) (action, manifest string, err error) {
	begun, address, err := s.resumeSetup(ctx, state)
	if err != nil {
		return "", "", err
	}
	app := github.Manifest{
		Name:     strings.TrimSpace("Baton " + begun.Organization),
		Homepage: serverURL,
		Webhook:  serverURL + WebhookPath(begun.Name),
		Redirect: serverURL + SetupPath,
	}
	action, manifest = app.Form(address, begun.Organization, state)
	return action, manifest, nil
}

// FinishSetup stores the App that GitHub has made, and returns the address of the page that installs it.
func (s *Service) FinishSetup(ctx context.Context, state, code string) (string, error) {
	begun, address, err := s.resumeSetup(ctx, state)
	if err != nil {
		return "", err
	}
	credentials, installURL, err := github.Convert(ctx, address, code)
	if err != nil {
		return "", usererr.Invalid.Errorf("GitHub did not hand over the App: %v", err)
	}

	// GitHub hands the App's key over only once, so it is stored even if the browser has gone.
	c := Connection{Name: begun.Name, Kind: repos.GitHubApp, URL: begun.URL}
	if err := s.save(context.WithoutCancel(ctx), &c, credentials); err != nil {
		return "", err
	}
	return installURL, nil
}
