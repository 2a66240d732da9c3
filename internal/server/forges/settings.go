package forges

import (
	"baton/internal/base/usererr"
	"baton/internal/forge"
	"baton/internal/forge/gitea"
	"baton/internal/forge/github"
	"baton/internal/server/repos"
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"unicode"
)

const githubURL = "https://github.com"

// Settings describe a connection. What is left empty stays as it is. Their JSON is stable.
type Settings struct {
	Kind          repos.ForgeKind `json:"kind,omitempty"`
	URL           string          `json:"url,omitempty"`
	Token         string          `json:"token,omitempty"`
	AppID         int64           `json:"app_id,omitempty"`
	PrivateKey    string          `json:"private_key,omitempty"`
	WebhookSecret string          `json:"webhook_secret,omitempty"`
}

// Set makes or changes a connection. If the connection has no webhook secret, Set makes one and returns it.
func (s *Service) Set(ctx context.Context, name string, settings Settings) (c Connection, newSecret string, err error) {
	name = strings.ToLower(name)
	c, err = s.Named(ctx, name)
	if err != nil && usererr.KindOf(err) != usererr.NotFound {
		return Connection{}, "", err
	}

	kind := settings.kindOf(c)
	home := cmp.Or(settings.URL, c.URL)
	if home == "" && kind != repos.Gitea {
		home = githubURL
	}
	address, err := checkNameAndURL(name, home)
	if err != nil {
		return Connection{}, "", err
	}
	if c.ID != 0 && (address.String() != c.URL || kind != c.Kind) {
		const refusal = "'%s' is a %s at %s, and stays that; " +
			"give the new one another name, or first run 'baton forge remove %[1]s'"
		return Connection{}, "", usererr.Conflict.Errorf(refusal, c.Name, c.Kind, c.URL)
	}

	credentials, _ := s.unsealCredentials(c) // A new connection has none.
	credentials.Token = cmp.Or(strings.TrimSpace(settings.Token), credentials.Token)
	credentials.AppID = cmp.Or(settings.AppID, credentials.AppID)
	credentials.PrivateKey = cmp.Or(settings.PrivateKey, credentials.PrivateKey)
	credentials.WebhookSecret = cmp.Or(strings.TrimSpace(settings.WebhookSecret), credentials.WebhookSecret)
	if credentials.WebhookSecret == "" {
		newSecret = rand.Text()
		credentials.WebhookSecret = newSecret
	}
	if err := checkCredentials(kind, credentials); err != nil {
		return Connection{}, "", err
	}
	if err := tryCredentials(ctx, kind, address, &credentials); err != nil {
		return Connection{}, "", err
	}

	c.Name = name
	c.Kind = kind
	c.URL = address.String()
	if err := s.save(ctx, &c, credentials); err != nil {
		return Connection{}, "", err
	}
	return c, newSecret, nil
}

// kindOf returns the kind that the settings give a connection. A new connection is the zero Connection.
func (s Settings) kindOf(c Connection) repos.ForgeKind {
	switch {
	case s.Kind != "":
		return s.Kind
	case s.AppID != 0:
		return repos.GitHubApp
	default:
		return cmp.Or(c.Kind, repos.GitHubToken)
	}
}

var validName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,39}$`) })

// checkNameAndURL returns the address of a forge's home page, in its usual form.
func checkNameAndURL(name, home string) (*url.URL, error) {
	if !validName().MatchString(name) || name == "none" {
		return nil, usererr.Invalid.Errorf("a forge's name has up to 40 letters, digits, '-' and '_', and is not 'none'")
	}
	address, err := url.Parse(strings.TrimRight(strings.TrimSpace(home), "/"))
	if err != nil || !isPlainWebAddress(address) {
		return nil, usererr.Invalid.Errorf("a forge's url is that of its home page, as in https://github.com")
	}
	hasAPIPath := strings.HasSuffix(address.Path, "/api/v3") || strings.HasSuffix(address.Path, "/api/v1")
	if address.Host == "api.github.com" || hasAPIPath {
		return nil, usererr.Invalid.Errorf("a forge's url is that of its home page, not of its API")
	}
	address.Host = strings.ToLower(address.Host)
	return address, nil
}

func isPlainWebAddress(address *url.URL) bool {
	isWeb := address.Scheme == "http" || address.Scheme == "https"
	return isWeb && address.Host != "" && address.User == nil && address.RawQuery == "" && address.Fragment == ""
}

// checkCredentials refuses credentials that cannot be right for a kind of forge.
func checkCredentials(kind repos.ForgeKind, c forge.Credentials) error {
	var complete bool
	switch kind {
	case repos.GitHubApp:
		complete = c.AppID > 0 && c.PrivateKey != "" && c.Token == ""
	case repos.GitHubToken, repos.Gitea:
		complete = c.AppID <= 0 && c.PrivateKey == "" && c.Token != ""
	default:
		return usererr.Invalid.Errorf("a forge's kind is github-app, github or gitea")
	}
	if !complete {
		return usererr.Invalid.Errorf("a GitHub App needs its id and its private key, and any other forge a token")
	}
	if strings.ContainsFunc(c.Token, func(r rune) bool { return r <= ' ' || r > unicode.MaxASCII }) {
		const refusal = "the token has a space, a line break or a strange character in it; expected the token alone"
		return usererr.Invalid.Errorf(refusal)
	}
	return nil
}

// tryCredentials asks the forge whether it accepts them. It also gives an App its slug.
func tryCredentials(ctx context.Context, kind repos.ForgeKind, address *url.URL, c *forge.Credentials) error {
	var err error
	switch kind {
	case repos.GitHubApp:
		c.Slug, err = github.Slug(ctx, address, *c)
		if err != nil {
			return usererr.Invalid.Errorf("cannot act as App %d at %s: %v", c.AppID, address, err)
		}
	case repos.Gitea:
		err = gitea.Forge{Address: address, Credentials: *c}.Probe(ctx)
	case repos.GitHubToken:
		err = github.Probe(ctx, address, c.Token)
		if forge.StatusOf(err) == http.StatusNotFound {
			return usererr.Invalid.Errorf("%s has no API of GitHub's; for Gitea or Forgejo, add --kind gitea", address)
		}
	}
	if err != nil {
		return usererr.Invalid.Errorf("cannot use the token at %s: %v", address, err)
	}
	return nil
}
