// Package api is a server's HTTP: GitHub's Actions routes, Baton's own, and those for runners and their jobs.
package api

import (
	"baton/internal/base/logs"
	"baton/internal/base/usererr"
	"baton/internal/server/forges"
	"baton/internal/server/identity/access"
	"baton/internal/server/identity/oidc"
	"baton/internal/server/repos"
	"baton/internal/server/triggers"
	"baton/internal/storage/artifact"
	"baton/internal/storage/cache"
	"baton/internal/storage/toolkit"
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
)

// API serves requests.
type API struct {
	*triggers.Intake
	Access    access.Store
	Artifacts artifact.Service
	Caches    cache.Service
	Issuer    oidc.Issuer
	// Purge removes runs with their logs and artifacts.
	Purge   func(ctx context.Context, runs ...int64) error
	Version string
	// Pages answers what no route does, outside the API's own paths.
	Pages http.Handler
}

// Handler returns all of a server's routes.
func (a *API) Handler() http.Handler {
	mux := http.NewServeMux()
	for _, route := range Routes() {
		mux.HandleFunc(route.Pattern, func(w http.ResponseWriter, r *http.Request) { a.serve(w, r, route) })
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.URL.Path, "/api/v3/") && !strings.HasPrefix(r.URL.Path, "/api/baton/") {
			a.Pages.ServeHTTP(w, r)
			return
		}
		a.serve(w, r, Route{
			Role: access.Read,
			handle: func(*call) error {
				return usererr.NotFound.Errorf("there is no route %.20s %.200s", r.Method, r.URL.Path)
			},
		})
	})
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, r *http.Request) {
		if err := a.DB.PingContext(r.Context()); err != nil {
			a.writeError(w, r, err)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	mux.HandleFunc("POST "+forges.WebhookPath("{forge}"), a.receive)
	a.Issuer.Register(mux)
	a.registerDownloads(mux)
	a.registerRunners(mux)
	a.registerSource(mux)
	a.Artifacts.Register(mux)
	a.Caches.Register(mux)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		mux.ServeHTTP(w, r)
	})
}

type holderKey struct{}

// As returns the context for a request that this process makes for someone whom it has authenticated.
func As(ctx context.Context, holder access.Token) context.Context {
	return context.WithValue(ctx, holderKey{}, holder)
}

// authorize returns the request's token, with an error if that lacks the role. Like GitHub, it takes "token" for "Bearer".
func (a *API) authorize(r *http.Request, role access.Role) (access.Token, error) {
	_, text, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	token, vouched := r.Context().Value(holderKey{}).(access.Token)
	var err error
	if !vouched {
		token, err = a.Access.Authenticate(r.Context(), strings.TrimSpace(text))
	}
	if err == nil && !token.Role.Allows(role) {
		err = usererr.Forbidden.Errorf("this needs a token with the role %s, and '%s' has the role %s", role, token.Name, token.Role)
	}
	return token, err
}

func (a *API) serve(w http.ResponseWriter, r *http.Request, route Route) {
	c := &call{API: a, w: w, r: r, ctx: r.Context(), route: route, target: r.URL.Path}
	var err error
	c.token, err = a.authorize(r, route.Role)
	if err == nil && r.PathValue("repo") != "" {
		c.repository, err = repos.RepositoryNamed(c.ctx, a.DB, r.PathValue("owner")+"/"+r.PathValue("repo"))
	}
	if err == nil {
		err = route.handle(c)
	}
	if usererr.KindOf(err) == usererr.Forbidden {
		c.audit(false)
	}
	if err != nil {
		a.writeError(w, r, err)
	}
}

// audit records a change, or an attempt at one. It comes before the answer, so whoever has that can find the entry.
func (c *call) audit(allowed bool) {
	if c.route.Action == "" {
		return
	}
	address, _, _ := net.SplitHostPort(c.r.RemoteAddr)
	target := strings.TrimPrefix(strings.TrimPrefix(c.target, v1), "/api/v3")
	entry := access.Entry{
		Actor:   c.token.Name,
		Action:  c.route.Action,
		Target:  fmt.Sprintf("%.500s", logs.OneLine(target)),
		Address: address,
		Allowed: allowed,
	}
	if err := c.Access.Record(context.WithoutCancel(c.ctx), entry); err != nil {
		c.Log.Error("writing the audit log failed", "actor", entry.Actor, "action", entry.Action, "error", err)
	}
}

// Problem is the body of an error, as GitHub has it.
type Problem struct {
	Message string `json:"message"`
	Status  string `json:"status"`
}

// StatusOf returns the HTTP status of an error.
func StatusOf(err error) int {
	return cmp.Or(map[usererr.Kind]int{
		usererr.Malformed:       http.StatusBadRequest,
		usererr.Invalid:         http.StatusUnprocessableEntity,
		usererr.TooLarge:        http.StatusRequestEntityTooLarge,
		usererr.Unauthenticated: http.StatusUnauthorized,
		usererr.Forbidden:       http.StatusForbidden,
		usererr.NotFound:        http.StatusNotFound,
		usererr.Conflict:        http.StatusConflict,
	}[usererr.KindOf(err)], http.StatusInternalServerError)
}

// public returns what may be told of an error. The rest goes to the log.
func (a *API) public(ctx context.Context, route string, err error) string {
	if usererr.KindOf(err) != usererr.None {
		return err.Error()
	}
	if ctx.Err() == nil {
		a.Log.Error("request failed", "route", route, "error", err)
	}
	return "the server failed; its log says why"
}

func (a *API) writeError(w http.ResponseWriter, r *http.Request, err error) {
	status := StatusOf(err)
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	toolkit.WriteJSON(w, status, Problem{a.public(r.Context(), r.Pattern, err), fmt.Sprint(status)})
}
