// Package oidc is a server's OpenID Connect issuer, by which a job with `id-token: write` proves to a cloud what it is.
package oidc

import (
	"baton/internal/protocol/rpc"
	"baton/internal/server/identity/secrets"
	"baton/internal/storage/database"
	"baton/internal/storage/toolkit"
	"baton/internal/workflow/expr"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

const (
	keySetPath  = "/.well-known/jwks"
	lifetime    = 5 * time.Minute
	maxAudience = 1024
	grantLabel  = "request for an identity token"
)

// Issuer is safe for concurrent use.
type Issuer struct {
	// URL is the server's, without a slash at its end.
	URL   string
	DB    database.DB
	Vault *secrets.Vault
}

// Job is what a token says.
type Job struct {
	ID, Lease   int64
	Github      expr.Value
	Environment string
	// WorkflowRef and WorkflowSHA are of the file that defines the job, which may be a called one.
	WorkflowRef, WorkflowSHA string
}

// claims are GitHub's, with the default audience.
func (j Job) claims() map[string]string {
	fact := func(path ...string) string { return j.Github.At(path...).String() }
	claims := map[string]string{
		"aud":                   fact("server_url") + "/" + fact("repository_owner"),
		"check_run_id":          strconv.FormatInt(j.ID, 10),
		"runner_environment":    "self-hosted",
		"job_workflow_ref":      j.WorkflowRef,
		"job_workflow_sha":      j.WorkflowSHA,
		"repository_visibility": cmp.Or(fact("event", "repository", "visibility"), map[string]string{"false": "public"}[fact("event", "repository", "private")], "private"),
	}
	for name := range strings.FieldsSeq("actor actor_id base_ref event_name head_ref ref ref_protected ref_type repository repository_id repository_owner " +
		"repository_owner_id run_attempt run_id run_number sha workflow workflow_ref workflow_sha") {
		claims[name] = fact(name)
	}
	escape := strings.NewReplacer(":", "%3A").Replace
	context := "ref:" + escape(fact("ref"))
	if j.Environment != "" {
		claims["environment"], context = j.Environment, "environment:"+escape(j.Environment)
	} else if strings.HasPrefix(fact("event_name"), "pull_request") {
		context = "pull_request"
	}
	claims["sub"] = "repo:" + fact("repository") + ":" + context
	return claims
}

type grant struct {
	Lease  int64
	Claims map[string]string
}

// Grant returns a job's ACTIONS_ID_TOKEN_REQUEST_TOKEN, which holds while its lease does.
func Grant(v *secrets.Vault, j Job) string {
	text, _ := json.Marshal(grant{j.Lease, j.claims()}) // plain data
	return v.Seal(grantLabel, string(text))
}

// Register adds the routes. Discovery and the key set need no token.
func (i Issuer) Register(mux *http.ServeMux) {
	route, _, _ := strings.Cut(rpc.IdentityPath, "?")
	for path, answer := range map[string]func(*http.Request) (any, error){
		"/.well-known/openid-configuration": i.discovery,
		keySetPath:                          i.keySet,
		route:                               i.token,
	} {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) {
			if body, err := answer(r); err != nil {
				toolkit.WriteError(w, err)
			} else {
				toolkit.WriteJSON(w, http.StatusOK, body)
			}
		})
	}
}

func (i Issuer) discovery(*http.Request) (any, error) {
	claims := append(slices.Sorted(maps.Keys(Job{Environment: "any"}.claims())), "exp", "iat", "iss", "jti", "nbf")
	return map[string]any{
		"issuer":                                i.URL,
		"jwks_uri":                              i.URL + keySetPath,
		"claims_supported":                      claims,
		"scopes_supported":                      []string{"openid"},
		"response_types_supported":              []string{"id_token"},
		"subject_types_supported":               []string{"public"},
		"id_token_signing_alg_values_supported": []string{"RS256"},
	}, nil
}

func (i Issuer) keySet(r *http.Request) (any, error) {
	keys, err := i.Keys(r.Context())
	var set jose.JSONWebKeySet
	for _, k := range keys {
		private, err := i.private(k)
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
	return set, err
}

func (i Issuer) token(r *http.Request) (any, error) {
	var g grant
	_, sealed, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if text, err := i.Vault.Unseal(grantLabel, sealed); err == nil {
		_ = json.Unmarshal([]byte(text), &g) // without a lease, none is live
	}
	live, err := database.Value[bool](r.Context(), i.DB, `SELECT ended_at IS NULL FROM leases WHERE id = $1`, g.Lease)
	audience := r.URL.Query().Get("audience")
	switch {
	case err != nil:
		return nil, err
	case !live:
		return nil, toolkit.Errorf(http.StatusUnauthorized, "this needs the ACTIONS_ID_TOKEN_REQUEST_TOKEN of a running job")
	case len(audience) > maxAudience:
		return nil, toolkit.Errorf(http.StatusBadRequest, "an audience may have %d bytes", maxAudience)
	}
	g.Claims["aud"] = cmp.Or(audience, g.Claims["aud"])
	token, err := i.sign(r.Context(), g.Claims, time.Now())
	return map[string]string{"value": token}, err
}

func (i Issuer) sign(ctx context.Context, claims map[string]string, now time.Time) (string, error) {
	keys, err := i.Keys(ctx)
	if err != nil {
		return "", err
	}
	for len(keys) > 1 && keys[0].SignsFrom.After(now) {
		keys = keys[1:]
	}
	private, err := i.private(keys[0])
	if err != nil {
		return "", err
	}
	signer, err := jose.NewSigner(jose.SigningKey{
		Algorithm: jose.RS256,
		Key:       jose.JSONWebKey{Key: private, KeyID: keys[0].ID},
	}, (&jose.SignerOptions{}).WithType("JWT"))
	if err != nil {
		return "", err
	}
	payload := map[string]any{
		"iss": i.URL,
		"jti": rand.Text(),
		"iat": now.Unix(),
		"nbf": now.Add(-lifetime).Unix(),
		"exp": now.Add(lifetime).Unix(),
	}
	for name, value := range claims {
		payload[name] = value
	}
	return jwt.Signed(signer).Claims(payload).Serialize()
}
