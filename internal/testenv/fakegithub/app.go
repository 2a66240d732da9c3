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

// Token is an installation's.
type Token struct {
	Text        string
	Permissions map[string]string
	// Repositories is empty for all of them.
	Repositories []any
	Expires      time.Time
	Revoked      bool
}

// PrivateKey is the App's, as GitHub hands it out.
func (h *Hub) PrivateKey() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(h.key)}))
}

func (h *Hub) isApp(text string) bool {
	var claims jwt.Claims
	token, err := jwt.ParseSigned(text, []jose.SignatureAlgorithm{jose.RS256})
	return err == nil && token.Claims(h.key.Public(), &claims) == nil && claims.ValidateWithLeeway(jwt.Expected{Issuer: strconv.Itoa(AppID)}, 0) == nil &&
		claims.IssuedAt != nil && claims.Expiry != nil && time.Until(claims.Expiry.Time()) <= 10*time.Minute
}

// allows returns the status that refuses a token, or 0.
func (s *State) allows(text, scope, level string) int {
	i := slices.IndexFunc(s.Tokens, func(t *Token) bool {
		return t.Text == text && !t.Revoked && time.Now().Before(t.Expires)
	})
	switch {
	case text == PlainToken && scope != "checks":
	case text != PlainToken && i < 0:
		return http.StatusUnauthorized
	case i < 0 || s.Tokens[i].Permissions[scope] != level && s.Tokens[i].Permissions[scope] != "write":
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
		r.code, made["pem"], made["webhook_secret"] = "", h.PrivateKey(), Secret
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
		Hook        struct{ URL string } `json:"hook_attributes"`
		Permissions map[string]string    `json:"default_permissions"`
	}
	if err := json.Unmarshal([]byte(r.PostFormValue("manifest")), &manifest); err != nil || manifest.URL == "" || manifest.Hook.URL == "" {
		http.Error(w, "Invalid GitHub App configuration", http.StatusUnprocessableEntity)
		return
	}
	code := rand.Text()
	h.With(func(s *State) {
		s.code = code
		s.Webhook = manifest.Hook.URL
		s.Installed = manifest.Permissions
	})
	http.Redirect(w, r, manifest.Redirect+"?"+url.Values{
		"code":  {code},
		"state": {r.URL.Query().Get("state")},
	}.Encode(), http.StatusFound)
}
