package github

import (
	"baton/internal/forge"
	"context"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/google/go-github/v93/github"
)

// app implements forge.App.
type app struct {
	*site
	key *rsa.PrivateKey

	mu     sync.Mutex
	tokens map[string]forge.Token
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
	a := &app{site: s, key: key, tokens: map[string]forge.Token{}}
	s.bot = credentials.Slug + "[bot]"
	s.appID = credentials.AppID
	s.token = a.ownToken
	return a, nil
}

// Slug asks GitHub what an App is called, which also proves its key.
func Slug(ctx context.Context, address *url.URL, credentials forge.Credentials) (slug string, err error) {
	a, err := newApp(&site{root: APIRoot(address) + "/"}, credentials)
	if err != nil {
		return "", err
	}
	err = a.asApp(func(client *github.Client) error {
		described, _, err := client.Apps.Get(ctx, "")
		slug = described.GetSlug()
		return err
	})
	return slug, err
}

// asApp signs a token that allows for a minute of clock drift, within GitHub's limit of ten.
func (a *app) asApp(ask func(*github.Client) error) error {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: a.key}, (&jose.SignerOptions{}).WithType("JWT"))
	if err != nil {
		return err
	}
	now := time.Now()
	token, err := jwt.Signed(signer).Claims(jwt.Claims{
		Issuer:   strconv.FormatInt(a.appID, 10),
		IssuedAt: jwt.NewNumericDate(now.Add(-time.Minute)),
		Expiry:   jwt.NewNumericDate(now.Add(8 * time.Minute)),
	}).Serialize()
	if err != nil {
		return err
	}
	return a.bearing(token, ask)
}

func (a *app) ownToken(ctx context.Context, repository, stale string) (string, error) {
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
	a.tokens[repository] = token
	return token.Text, err
}

// JobToken leaves out what the installation lacks, since GitHub would refuse the whole request.
func (a *app) JobToken(ctx context.Context, repository string, permissions map[string]string) (token forge.Token, err error) {
	type grant struct {
		ID          int64             `json:"id,omitempty"`
		Names       []string          `json:"repositories,omitempty"`
		Permissions map[string]string `json:"permissions"`
	}
	err = a.asApp(func(client *github.Client) error {
		var installed grant
		if _, err := send(ctx, client, http.MethodGet, "repos/"+repository+"/installation", nil, &installed); forge.StatusOf(refusalOf(err)) == http.StatusNotFound {
			return &forge.Error{Status: http.StatusNotFound, Message: "the App is not installed on " + repository}
		} else if err != nil {
			return err
		}
		// With no permission named, the token would have them all.
		_, name, _ := strings.Cut(repository, "/")
		wanted := grant{Names: []string{name}, Permissions: map[string]string{"metadata": "read"}}
		for scope, level := range permissions {
			scope = strings.ReplaceAll(scope, "-", "_")
			if most := installed.Permissions[scope]; most == "read" {
				wanted.Permissions[scope] = most
			} else if most != "" {
				wanted.Permissions[scope] = level
			}
		}
		var made github.InstallationToken
		_, err := send(ctx, client, http.MethodPost, fmt.Sprintf("app/installations/%d/access_tokens", installed.ID), wanted, &made)
		token = forge.Token{Text: made.GetToken(), Expires: made.GetExpiresAt().Time}
		return err
	})
	return token, err
}

func (a *app) Revoke(ctx context.Context, token string) error {
	err := a.bearing(token, func(client *github.Client) error {
		_, err := client.Apps.RevokeInstallationToken(ctx)
		return err
	})
	if forge.StatusOf(err) == http.StatusUnauthorized { // it is gone already
		return nil
	}
	return err
}
