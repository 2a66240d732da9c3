// Package oidc is a server's OpenID Connect issuer, by which a job with `id-token: write` proves to a cloud what it is.
package oidc

import (
	"baton/internal/protocol/rpc"
	"baton/internal/server/identity/secrets"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"baton/internal/storage/toolkit"
	"context"
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

const (
	discoveryPath = "/.well-known/openid-configuration"
	keySetPath    = "/.well-known/jwks"
	tokenLifetime = 5 * time.Minute
	maxAudience   = 1024
)

// Issuer signs identity tokens, and publishes its keys. It is safe for concurrent use.
type Issuer struct {
	url   string
	db    database.DB
	vault *secrets.Vault
}

// NewIssuer returns the issuer of the server at a URL, which has no slash at its end.
func NewIssuer(serverURL string, db database.DB, vault *secrets.Vault) *Issuer {
	return &Issuer{url: serverURL, db: db, vault: vault}
}

// Register adds the issuer's routes. Discovery and the key set need no token.
func (i *Issuer) Register(mux *http.ServeMux) {
	tokenPath, _, _ := strings.Cut(rpc.IdentityPath, "?")
	mux.Handle("GET "+discoveryPath, serveJSON(i.discovery))
	mux.Handle("GET "+keySetPath, serveJSON(i.keySet))
	mux.Handle("GET "+tokenPath, serveJSON(i.token))
}

func serveJSON[Body any](answer func(*http.Request) (Body, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := answer(r)
		if err != nil {
			toolkit.WriteError(w, err)
			return
		}
		toolkit.WriteJSON(w, http.StatusOK, body)
	}
}

func (i *Issuer) discovery(*http.Request) (map[string]any, error) {
	ofJobs := slices.Sorted(maps.Keys(Job{Environment: "any"}.claims()))
	return map[string]any{
		"issuer":                                i.url,
		"jwks_uri":                              i.url + keySetPath,
		"claims_supported":                      append(ofJobs, "exp", "iat", "iss", "jti", "nbf"),
		"scopes_supported":                      []string{"openid"},
		"response_types_supported":              []string{"id_token"},
		"subject_types_supported":               []string{"public"},
		"id_token_signing_alg_values_supported": []string{"RS256"},
	}, nil
}

func (i *Issuer) keySet(r *http.Request) (*jose.JSONWebKeySet, error) {
	keys, err := i.Keys(r.Context())
	if err != nil {
		return nil, err
	}
	set := &jose.JSONWebKeySet{}
	for _, k := range keys {
		private, err := i.privateKey(k)
		if err != nil {
			return nil, err
		}
		set.Keys = append(set.Keys, jose.JSONWebKey{
			Key:       private.Public(),
			KeyID:     k.ID,
			Algorithm: string(jose.RS256),
			Use:       "sig",
		})
	}
	return set, nil
}

func (i *Issuer) token(r *http.Request) (map[string]string, error) {
	granted, err := i.authenticate(r)
	if err != nil {
		return nil, err
	}
	audience := r.URL.Query().Get("audience")
	if len(audience) > maxAudience {
		return nil, toolkit.Errorf(http.StatusBadRequest, "an audience may have %d bytes", maxAudience)
	}
	if audience != "" {
		granted.Claims["aud"] = audience
	}

	token, err := i.sign(r.Context(), granted.Claims, time.Now())
	if err != nil {
		return nil, err
	}
	return map[string]string{"value": token}, nil
}

// authenticate returns the grant that a request bears, if its job is still running.
func (i *Issuer) authenticate(r *http.Request) (grant, error) {
	refusal := toolkit.Errorf(http.StatusUnauthorized, "this needs the ACTIONS_ID_TOKEN_REQUEST_TOKEN of a running job")
	_, sealed, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	text, err := i.vault.Unseal(grantLabel, sealed)
	if err != nil {
		return grant{}, refusal
	}
	var granted grant
	if err := json.Unmarshal([]byte(text), &granted); err != nil {
		return grant{}, refusal
	}

	live, err := store.LeaseIsLive(r.Context(), i.db, granted.Lease)
	if err != nil {
		return grant{}, err
	}
	if !live {
		return grant{}, refusal
	}
	return granted, nil
}

func (i *Issuer) sign(ctx context.Context, claims map[string]string, now time.Time) (string, error) {
	keys, err := i.Keys(ctx)
	if err != nil {
		return "", err
	}
	for len(keys) > 1 && keys[0].SignsFrom.After(now) { // A new key is published for a while before it signs.
		keys = keys[1:]
	}
	private, err := i.privateKey(keys[0])
	if err != nil {
		return "", err
	}
	key := jose.SigningKey{Algorithm: jose.RS256, Key: jose.JSONWebKey{Key: private, KeyID: keys[0].ID}}
	signer, err := jose.NewSigner(key, (&jose.SignerOptions{}).WithType("JWT"))
	if err != nil {
		return "", err
	}

	payload := map[string]any{
		"iss": i.url,
		"jti": rand.Text(),
		"iat": now.Unix(),
		"nbf": now.Add(-tokenLifetime).Unix(),
		"exp": now.Add(tokenLifetime).Unix(),
	}
	for name, value := range claims {
		payload[name] = value
	}
	return jwt.Signed(signer).Claims(payload).Serialize()
}
