package fakegithub

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// Token is an access token of the App's installation.
type Token struct {
	Text        string
	Permissions map[string]string
	// Repositories has names or ids. It is empty for all of them.
	Repositories []any
	Expires      time.Time
	Revoked      bool
}

// PrivateKey returns the App's key, in the form in which GitHub hands it out.
func (h *Hub) PrivateKey() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(h.key)}))
}

// isApp reports whether a text is a current JSON web token of the App, with no longer a life than GitHub allows.
func (h *Hub) isApp(text string) bool {
	const longestLife = 10 * time.Minute
	token, err := jwt.ParseSigned(text, []jose.SignatureAlgorithm{jose.RS256})
	if err != nil {
		return false
	}
	var claims jwt.Claims
	if err := token.Claims(h.key.Public(), &claims); err != nil {
		return false
	}
	if err := claims.ValidateWithLeeway(jwt.Expected{Issuer: strconv.Itoa(AppID)}, 0); err != nil {
		return false
	}
	return claims.IssuedAt != nil && claims.Expiry != nil && time.Until(claims.Expiry.Time()) <= longestLife
}

// refusal returns the status with which GitHub refuses a token for a level of access to a scope, or 0 if it does not.
func (s *State) refusal(text, scope, level string) int {
	if text == PlainToken {
		if scope == "checks" { // Only an App may use checks.
			return http.StatusForbidden
		}
		return 0
	}

	i := slices.IndexFunc(s.Tokens, func(t *Token) bool {
		return t.Text == text && !t.Revoked && time.Now().Before(t.Expires)
	})
	if i < 0 {
		return http.StatusUnauthorized
	}
	if granted := s.Tokens[i].Permissions[scope]; granted != level && granted != "write" {
		return http.StatusForbidden
	}
	return 0
}

func (h *Hub) routeApp(mux *http.ServeMux) {
	app := func() Object {
		return Object{"id": AppID, "slug": "baton-acme", "html_url": h.URL + "/github-apps/baton-acme"}
	}
	h.route(mux, "GET /app", "app", func(request) (int, any) { return http.StatusOK, app() })
	h.route(mux, "GET /repos/"+Repository+"/installation", "app", func(r request) (int, any) {
		return http.StatusOK, Object{"id": 9, "permissions": r.Installed}
	})
	h.route(mux, "POST /app/installations/9/access_tokens", "app", makeToken)
	h.route(mux, "DELETE /installation/token", "metadata:read", func(r request) (int, any) {
		r.Tokens[slices.IndexFunc(r.Tokens, func(t *Token) bool { return t.Text == r.token })].Revoked = true
		return http.StatusNoContent, nil
	})
	h.route(mux, "GET /app/hook/deliveries", "app", func(r request) (int, any) {
		listed := page(r, "cursor", r.deliveries)
		for i := range listed {
			listed[i] = maps.Clone(listed[i])
			delete(listed[i], "request")
		}
		return http.StatusOK, listed
	})
	h.route(mux, "GET /app/hook/deliveries/{id}", "app", func(r request) (int, any) {
		id, _ := strconv.Atoi(r.PathValue("id"))
		return http.StatusOK, r.deliveries[len(r.deliveries)-id]
	})
	h.route(mux, "POST /app-manifests/{code}/conversions", "", func(r request) (int, any) {
		if r.PathValue("code") != r.code {
			return problem(http.StatusNotFound, "Not Found")
		}
		made := app()
		r.code = "" // A code works once.
		made["pem"] = h.PrivateKey()
		made["webhook_secret"] = Secret
		return http.StatusCreated, made
	})
	mux.HandleFunc("POST /organizations/acme/settings/apps/new", h.register)
	mux.HandleFunc("GET /github-apps/baton-acme/installations/new", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "<!doctype html><main><h1>Install baton-acme</h1></main>")
	})
}

func makeToken(r request) (int, any) {
	token := &Token{Text: "ghs_" + rand.Text(), Permissions: maps.Clone(r.Installed), Expires: time.Now().Add(r.TokenLife)}
	token.Repositories, _ = r.body["repositories"].([]any)
	ids, _ := r.body["repository_ids"].([]any)
	token.Repositories = append(token.Repositories, ids...)
	if wanted, _ := r.body["permissions"].(Object); len(wanted) > 0 {
		token.Permissions = map[string]string{}
		for scope, level := range wanted {
			token.Permissions[scope] = fmt.Sprint(level)
			if level != r.Installed[scope] && (level != "read" || r.Installed[scope] != "write") {
				return problem(http.StatusUnprocessableEntity, "The permissions requested are not granted to this installation.")
			}
		}
	}
	r.Tokens = append(r.Tokens, token)
	return http.StatusCreated, Object{"token": token.Text, "expires_at": token.Expires.Format(time.RFC3339Nano)}
}

// register is the page that makes an App from a manifest, with its button pressed.
func (h *Hub) register(w http.ResponseWriter, r *http.Request) {
	var manifest struct {
		URL         string               `json:"url"`
		Redirect    string               `json:"redirect_url"`
		Webhook     struct{ URL string } `json:"hook_attributes"`
		Permissions map[string]string    `json:"default_permissions"`
	}
	err := json.Unmarshal([]byte(r.PostFormValue("manifest")), &manifest)
	if err != nil || manifest.URL == "" || manifest.Webhook.URL == "" {
		http.Error(w, "Invalid GitHub App configuration", http.StatusUnprocessableEntity)
		return
	}
	code := rand.Text()
	h.With(func(s *State) {
		s.code = code
		s.Webhook = manifest.Webhook.URL
		s.Installed = manifest.Permissions
	})
	http.Redirect(w, r, manifest.Redirect+"?"+url.Values{
		"code":  {code},
		"state": {r.URL.Query().Get("state")},
	}.Encode(), http.StatusFound)
}
