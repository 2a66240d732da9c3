package github

import (
	"baton/internal/forge"
	"baton/internal/workflow/expr"
	"context"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/google/go-github/v93/github"
)

// app is GitHub as seen by an App. It implements forge.App.
type app struct {
	// site supplies the methods of forge.Forge that do not depend on the kind of credentials.
	*site
	key *rsa.PrivateKey

	mu sync.Mutex
	// tokens holds the token for Baton's own use of each repository.
	tokens map[forge.Repository]forge.Token
}

func newApp(s *site, credentials forge.Credentials) (*app, error) {
	block, _ := pem.Decode([]byte(credentials.PrivateKey))
	if block == nil {
		return nil, errors.New("the App's private key is not in PEM; expected the .pem file that GitHub made")
	}
	key, err := x509.ParsePKCS1PrivateKey(block.Bytes)
	if err != nil {
		return nil, errors.New("the App's private key is not the RSA key, in PKCS #1, that GitHub made")
	}

	a := &app{site: s, key: key, tokens: map[forge.Repository]forge.Token{}}
	s.bot = credentials.Slug + "[bot]"
	s.appID = credentials.AppID
	s.token = a.ownToken
	return a, nil
}

// Slug asks GitHub what an App is called, which also proves its key.
func Slug(ctx context.Context, address *url.URL, credentials forge.Credentials) (string, error) {
	a, err := newApp(newSite(address), credentials)
	if err != nil {
		return "", err
	}

	var described *github.App
	err = a.asApp(func(client *github.Client) error {
		described, _, err = client.Apps.Get(ctx, "")
		return err
	})
	if err != nil {
		return "", err
	}
	return described.GetSlug(), nil
}

// asApp makes requests as the App itself, with a token that its key has signed.
func (a *app) asApp(ask func(*github.Client) error) error {
	// The token allows for a minute of clock drift either way, within GitHub's limit of ten minutes.
	const (
		drift    = time.Minute
		lifetime = 8 * time.Minute
	)
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: a.key}, (&jose.SignerOptions{}).WithType("JWT"))
	if err != nil {
		return fmt.Errorf("sign as the App: %w", err)
	}
	now := time.Now()
	token, err := jwt.Signed(signer).Claims(jwt.Claims{
		Issuer:   strconv.FormatInt(a.appID, 10),
		IssuedAt: jwt.NewNumericDate(now.Add(-drift)),
		Expiry:   jwt.NewNumericDate(now.Add(lifetime)),
	}).Serialize()
	if err != nil {
		return fmt.Errorf("sign as the App: %w", err)
	}
	return a.bearing(token, ask)
}

// ownToken returns the token for Baton's own use of a repository. It makes a new one if the last is stale or about to expire.
func (a *app) ownToken(ctx context.Context, repository forge.Repository, stale string) (string, error) {
	const leastLeft = 10 * time.Minute
	a.mu.Lock()
	token := a.tokens[repository]
	a.mu.Unlock()
	if token.Text != stale && time.Until(token.Expires) > leastLeft {
		return token.Text, nil
	}

	token, err := a.JobToken(ctx, repository, map[string]string{
		"checks":        "write",
		"contents":      "read",
		"pull-requests": "read",
	})
	a.mu.Lock()
	defer a.mu.Unlock()
	if err != nil {
		delete(a.tokens, repository)
		return "", err
	}
	a.tokens[repository] = token
	return token.Text, nil
}

// Repository implements forge.Forge. A token that was made for a name alone is kept only for the repository that has it now.
func (a *app) Repository(ctx context.Context, repository forge.Repository) (*expr.Object, error) {
	facts, err := a.site.Repository(ctx, repository)
	if repository.ID == 0 {
		a.mu.Lock()
		defer a.mu.Unlock()
		token := a.tokens[repository]
		delete(a.tokens, repository)
		if err == nil {
			a.tokens[forge.RepositoryOf(facts.Value())] = token
		}
	}
	return facts, err
}

// installation is an App's access to the repositories of one owner.
type installation struct {
	ID          int64             `json:"id"`
	Permissions map[string]string `json:"permissions"`
}

// tokenRequest asks for a token with part of an installation's access.
type tokenRequest struct {
	Repositories  []string          `json:"repositories,omitempty"`
	RepositoryIDs []int64           `json:"repository_ids,omitempty"`
	Permissions   map[string]string `json:"permissions"`
}

// JobToken implements forge.App.
func (a *app) JobToken(ctx context.Context, repository forge.Repository, permissions map[string]string) (forge.Token, error) {
	token, err := a.tokenBy(ctx, "repos/"+repository.Name, repository, permissions)
	// The name may lead nowhere, or to an installation that lacks the repository.
	status := forge.StatusOf(err)
	if repository.ID != 0 && (status == http.StatusNotFound || status == http.StatusUnprocessableEntity) {
		token, err = a.tokenBy(ctx, fmt.Sprint("repositories/", repository.ID), repository, permissions)
	}
	if forge.StatusOf(err) == http.StatusNotFound {
		return forge.Token{}, &forge.Error{Status: http.StatusNotFound, Message: "the App is not installed on " + repository.Name}
	}
	return token, err
}

// tokenBy makes a token for a repository, with the installation that it finds under a route.
func (a *app) tokenBy(
	ctx context.Context, route string, repository forge.Repository, permissions map[string]string,
) (forge.Token, error) {
	var made github.InstallationToken
	err := a.asApp(func(client *github.Client) error {
		var installed installation
		if _, err := send(ctx, client, http.MethodGet, route+"/installation", nil, &installed); err != nil {
			return err
		}
		wanted := tokenRequest{Permissions: installed.limit(permissions)}
		if repository.ID != 0 {
			wanted.RepositoryIDs = []int64{repository.ID}
		} else {
			wanted.Repositories = []string{path.Base(repository.Name)}
		}
		tokens := fmt.Sprintf("app/installations/%d/access_tokens", installed.ID)
		_, err := send(ctx, client, http.MethodPost, tokens, wanted, &made)
		return err
	})
	if err != nil {
		return forge.Token{}, err
	}
	return forge.Token{Text: made.GetToken(), Expires: made.GetExpiresAt().Time}, nil
}

// limit returns a workflow's permissions in the API's spelling, less what the installation lacks.
// GitHub would refuse the whole request for one permission too many.
func (i installation) limit(permissions map[string]string) map[string]string {
	// With no permission named, the token would have them all.
	limited := map[string]string{"metadata": "read"}
	for scope, level := range permissions {
		scope = strings.ReplaceAll(scope, "-", "_")
		if most := i.Permissions[scope]; most == "read" {
			limited[scope] = most
		} else if most != "" {
			limited[scope] = level
		}
	}
	return limited
}

// Revoke implements forge.App.
func (a *app) Revoke(ctx context.Context, token string) error {
	err := a.bearing(token, func(client *github.Client) error {
		_, err := client.Apps.RevokeInstallationToken(ctx)
		return err
	})
	if forge.StatusOf(err) == http.StatusUnauthorized { // The token is gone already.
		return nil
	}
	return err
}
