// Package forges keeps a server's connections to forges, and the tokens that it has had them make for jobs.
package forges

import (
	"baton/internal/base/usererr"
	"baton/internal/forge"
	"baton/internal/forge/gitea"
	"baton/internal/forge/github"
	"baton/internal/server/identity/secrets"
	"baton/internal/server/repos"
	"baton/internal/storage/database"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"
	"unicode"
)

// Pool is safe for concurrent use.
type Pool struct {
	DB    database.DB
	Vault *secrets.Vault

	mu   sync.Mutex
	open map[int64]opened
}

// opened is kept for the tokens that it holds, until its credentials change.
type opened struct {
	forge.Forge
	sealed string
}

func label(f repos.Forge) string { return "credentials of forge " + f.Name }

func (p *Pool) credentials(f repos.Forge) (c forge.Credentials, err error) {
	if f.Credentials == "" {
		return c, usererr.Conflict.Errorf("the credentials of the forge '%s' were forgotten; give them again with 'baton forge set'", f.Name)
	}
	text, err := p.Vault.Unseal(label(f), f.Credentials)
	if err == nil {
		err = json.Unmarshal([]byte(text), &c)
	}
	return c, err
}

// Open returns the means to talk to a forge.
func (p *Pool) Open(f repos.Forge) (forge.Forge, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if known, ok := p.open[f.ID]; ok && known.sealed == f.Credentials {
		return known.Forge, nil
	}
	credentials, credentialsErr := p.credentials(f)
	address, err := url.Parse(f.URL)
	if err = cmp.Or(credentialsErr, err); err != nil {
		return nil, err
	}
	var site forge.Forge = gitea.Forge{Address: address, Credentials: credentials}
	if f.Kind != repos.Gitea {
		if site, err = github.New(address, credentials); err != nil {
			return nil, err
		}
	}
	if p.open == nil {
		p.open = map[int64]opened{}
	}
	p.open[f.ID] = opened{site, f.Credentials}
	return site, nil
}

// OpenByID is Open for a repository's forge.
func (p *Pool) OpenByID(ctx context.Context, id int64) (forge.Forge, error) {
	f, err := repos.ForgeByID(ctx, p.DB, id)
	if err != nil {
		return nil, err
	}
	return p.Open(f)
}

// API returns the root of a forge's REST API.
func (p *Pool) API(ctx context.Context, id int64) (string, error) {
	f, findErr := repos.ForgeByID(ctx, p.DB, id)
	address, err := url.Parse(f.URL)
	err = cmp.Or(findErr, err)
	if err != nil || f.Kind == repos.Gitea {
		return f.URL + "/api/v1", err
	}
	return github.APIRoot(address), nil
}

// Settings describe a connection. What is left empty stays as it is. Their JSON is stable.
type Settings struct {
	Kind          repos.ForgeKind `json:"kind,omitempty"`
	URL           string          `json:"url,omitempty"`
	Token         string          `json:"token,omitempty"`
	AppID         int64           `json:"app_id,omitempty"`
	PrivateKey    string          `json:"private_key,omitempty"`
	WebhookSecret string          `json:"webhook_secret,omitempty"`
}

var validName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,39}$`) })

// locate checks a forge's name and address.
func locate(name, text string) (*url.URL, error) {
	address, err := url.Parse(strings.TrimRight(strings.TrimSpace(text), "/"))
	switch {
	case !validName().MatchString(name) || name == "none":
		return nil, usererr.Invalid.Errorf("a forge's name has up to 40 letters, digits, '-' and '_', and is not 'none'")
	case err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" || address.User != nil || address.RawQuery+address.Fragment != "":
		return nil, usererr.Invalid.Errorf("a forge's url is that of its home page, as in https://github.com")
	case address.Host == "api.github.com" || strings.HasSuffix(address.Path, "/api/v3") || strings.HasSuffix(address.Path, "/api/v1"):
		return nil, usererr.Invalid.Errorf("a forge's url is that of its home page, not of its API")
	}
	address.Host = strings.ToLower(address.Host)
	return address, nil
}

// Set makes or changes a connection. If that has no webhook secret, it makes one and returns it.
func (p *Pool) Set(ctx context.Context, name string, s Settings) (f repos.Forge, newSecret string, err error) {
	f, err = repos.ForgeNamed(ctx, p.DB, name)
	if err != nil && usererr.KindOf(err) != usererr.NotFound {
		return f, "", err
	}
	c, _ := p.credentials(f) // a new one has none
	kind := cmp.Or(s.Kind, map[bool]repos.ForgeKind{true: repos.GitHubApp}[s.AppID != 0], f.Kind, repos.GitHubToken)
	address, err := locate(strings.ToLower(name), cmp.Or(s.URL, f.URL, map[bool]string{true: "https://github.com"}[kind != repos.Gitea]))
	if err != nil {
		return f, "", err
	}
	if f.ID != 0 && (address.String() != f.URL || kind != f.Kind) {
		return f, "", usererr.Conflict.Errorf("'%s' is a %s at %s, and stays that; give the new one another name, or first run 'baton forge remove %[1]s'", f.Name, f.Kind, f.URL)
	}
	f.Name = strings.ToLower(name)
	f.Kind = kind
	f.URL = address.String()
	c.Token = cmp.Or(strings.TrimSpace(s.Token), c.Token)
	c.AppID = cmp.Or(s.AppID, c.AppID)
	c.PrivateKey = cmp.Or(s.PrivateKey, c.PrivateKey)
	c.WebhookSecret = cmp.Or(strings.TrimSpace(s.WebhookSecret), c.WebhookSecret)
	if c.WebhookSecret == "" {
		newSecret = rand.Text()
		c.WebhookSecret = newSecret
	}
	if err := checkCredentials(ctx, kind, address, &c); err != nil {
		return f, "", err
	}
	return f, newSecret, p.save(ctx, &f, c)
}

func checkCredentials(ctx context.Context, kind repos.ForgeKind, address *url.URL, c *forge.Credentials) (err error) {
	switch isApp := kind == repos.GitHubApp; {
	case !isApp && kind != repos.GitHubToken && kind != repos.Gitea:
		return usererr.Invalid.Errorf("a forge's kind is github-app, github or gitea")
	case isApp != (c.AppID > 0) || isApp != (c.PrivateKey != "") || isApp != (c.Token == ""):
		return usererr.Invalid.Errorf("a GitHub App needs its id and its private key, and any other forge a token")
	case strings.ContainsFunc(c.Token, func(r rune) bool { return r <= ' ' || r > unicode.MaxASCII }):
		return usererr.Invalid.Errorf("the token has a space, a line break or a strange character in it; expected the token alone")
	case isApp:
		if c.Slug, err = github.Slug(ctx, address, *c); err != nil {
			return usererr.Invalid.Errorf("cannot act as App %d at %s: %v", c.AppID, address, err)
		}
	case kind == repos.Gitea:
		if err := (gitea.Forge{Address: address, Credentials: *c}).Probe(ctx); err != nil {
			return usererr.Invalid.Errorf("cannot use the token at %s: %v", address, err)
		}
	default:
		if err := github.Probe(ctx, address, c.Token); forge.StatusOf(err) == http.StatusNotFound {
			return usererr.Invalid.Errorf("%s has no API of GitHub's; for Gitea or Forgejo, add --kind gitea", address)
		} else if err != nil {
			return usererr.Invalid.Errorf("cannot use the token at %s: %v", address, err)
		}
	}
	return nil
}

func (p *Pool) save(ctx context.Context, f *repos.Forge, c forge.Credentials) error {
	text, _ := json.Marshal(c) // plain data
	f.Credentials = p.Vault.Seal(label(*f), string(text))
	return p.DB.Write(ctx, func(tx *database.Tx) error {
		if f.ID != 0 {
			tx.Exec(`UPDATE forges SET credentials = $2, next_write_at = 0 WHERE id = $1`, f.ID, f.Credentials)
			tx.Exec(`UPDATE checks SET due_at = $2 WHERE forge_id = $1 AND due_at > $2`, f.ID, database.At(time.Now()))
			return nil
		}
		f.ID = tx.Next("forges")
		f.Created = database.At(time.Now())
		f.CaughtUp = f.Created
		if !tx.Change(`INSERT INTO forges (id, name, kind, url, credentials, caught_up_at, created_at) VALUES ($1, $2, $3, $4, $5, $6, $6) ON CONFLICT DO NOTHING`,
			f.ID, f.Name, f.Kind, f.URL, f.Credentials, f.Created) {
			return errTaken(f.Name)
		}
		return nil
	})
}

func errTaken(name string) error {
	return usererr.Conflict.Errorf("this server has a forge '%s' already; give the new one another name", name)
}

// Remove deletes a connection that no repository uses.
func (p *Pool) Remove(ctx context.Context, f repos.Forge) error {
	return p.DB.Write(ctx, func(tx *database.Tx) error {
		users, err := f.Repositories(ctx, tx)
		if len(users) > 0 {
			return usererr.Conflict.Errorf("%s uses it; first run 'baton repo set %[1]s --forge none'", users[0].Name)
		}
		tx.Exec(`DELETE FROM forges WHERE id = $1`, f.ID)
		tx.Exec(`DELETE FROM checks WHERE forge_id = $1`, f.ID)
		return err
	})
}

// WebhookPath is where a forge must send its webhooks.
func WebhookPath(name string) string { return fmt.Sprintf("/api/baton/v1/forges/%s/webhook", name) }
