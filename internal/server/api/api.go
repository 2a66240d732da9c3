// Package api is a server's HTTP API: GitHub's Actions routes, Baton's own, and those for runners and their jobs.
// A handler reads its request, calls a service and writes the answer. It holds neither the database nor the vault.
package api

import (
	"baton/internal/base/logs"
	"baton/internal/base/notify"
	"baton/internal/base/usererr"
	"baton/internal/server/api/githubjson"
	"baton/internal/server/forges"
	"baton/internal/server/identity/access"
	"baton/internal/server/repos"
	"baton/internal/server/repos/admin"
	"baton/internal/server/repos/mirror"
	"baton/internal/server/runs/query"
	"baton/internal/server/triggers"
	"baton/internal/storage/jobtoken"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
)

// API serves requests. All of its fields must be set before Register.
type API struct {
	Access       *access.Store
	Repositories *repos.Catalog
	Admin        *admin.Service
	Runs         *query.Reader
	Triggers     *triggers.Service
	Forges       *forges.Service
	Mirrors      *mirror.Store

	RunControl   RunControl
	FleetControl FleetControl
	Runners      Runners
	// RunChanges wakes those who follow a run, by the run's id.
	RunChanges *notify.Hub[int64]
	Purger     Purger

	Values      Values
	SigningKeys SigningKeys
	Artifacts   Artifacts
	Caches      Caches
	// Authority checks the tokens of jobs, and signs the URLs of downloads.
	Authority *jobtoken.Authority

	Health  Health
	Metrics http.Handler
	// Site is the server's own URL, for where that of a request will not do.
	Site    githubjson.Site
	Version string
	Log     *slog.Logger
}

// Register adds all of the API's routes.
func (a *API) Register(mux *http.ServeMux) {
	for _, route := range Routes() {
		mux.HandleFunc(route.Pattern, func(w http.ResponseWriter, r *http.Request) { a.serve(w, r, route) })
	}
	mux.Handle("GET /healthz", a.withoutToken(a.checkHealth))
	mux.Handle("GET /readyz", a.withoutToken(a.checkReadiness))
	mux.Handle("POST "+forges.WebhookPath("{forge}"), a.withoutToken(a.receiveWebhook))
	a.registerDownloads(mux)
	a.registerRunners(mux)
	a.registerSource(mux)
}

// Fallback returns the handler for the requests that no route takes. It passes those outside the API's own paths to the pages.
func (a *API) Fallback(pages http.Handler) http.Handler {
	unknown := Route{Role: access.Read, handle: func(_ *API, c *call) error {
		return usererr.NotFound.Errorf("there is no route %.20s %.200s", c.r.Method, c.r.URL.Path)
	}}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/api/v3/") || strings.HasPrefix(r.URL.Path, "/api/baton/") {
			a.serve(w, r, unknown)
			return
		}
		pages.ServeHTTP(w, r)
	})
}

// withoutToken serves a route that needs no person's token. The handler itself checks whatever else the route needs.
func (a *API) withoutToken(handle func(*call) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := handle(&call{w: w, r: r, ctx: r.Context()}); err != nil {
			a.writeError(w, r, err)
		}
	}
}

// serve answers a request on a route that needs a person's token.
func (a *API) serve(w http.ResponseWriter, r *http.Request, route Route) {
	c := &call{w: w, r: r, ctx: r.Context(), route: route, target: r.URL.Path}
	c.beforeSuccess = func() { a.audit(c, true) }
	err := a.authorizeAndHandle(c)
	if usererr.KindOf(err) == usererr.Forbidden {
		a.audit(c, false)
	}
	if err != nil {
		a.writeError(w, r, err)
	}
}

func (a *API) authorizeAndHandle(c *call) error {
	var err error
	c.caller, err = a.authenticate(c.r)
	if err != nil {
		return err
	}
	if err := c.caller.Require(c.route.Role); err != nil {
		return err
	}
	if c.path("repo") != "" {
		c.repository, err = a.repositoryNamed(c, c.path("owner")+"/"+c.path("repo"))
		if err != nil {
			return err
		}
	}
	return c.route.handle(a, c)
}

// repositoryNamed finds a repository, if the caller may see all of it.
func (a *API) repositoryNamed(c *call, name string) (repos.Repository, error) {
	repository, err := a.Repositories.Named(c.ctx, name)
	if err != nil {
		return repos.Repository{}, err
	}
	if err := c.caller.RequireSight(repository, repos.PublicLogs); err != nil {
		return repos.Repository{}, err
	}
	return repository, nil
}

type holderKey struct{}

// As returns the context for a request that this process makes on behalf of someone whom it has authenticated.
func As(ctx context.Context, holder access.Token) context.Context {
	return context.WithValue(ctx, holderKey{}, holder)
}

// authenticate returns who makes a request. Like GitHub, it takes the scheme "token" as well as "Bearer".
func (a *API) authenticate(r *http.Request) (access.Caller, error) {
	if holder, vouched := r.Context().Value(holderKey{}).(access.Token); vouched {
		return access.Caller{Token: holder}, nil
	}
	_, text, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	token, err := a.Access.Authenticate(r.Context(), strings.TrimSpace(text))
	return access.Caller{Token: token}, err
}

// audit records a change, or a refused request for one. It comes before the answer, so whoever has that can find the entry.
func (a *API) audit(c *call, allowed bool) {
	if c.route.Action == "" {
		return
	}
	address, _, _ := net.SplitHostPort(c.r.RemoteAddr)
	target := strings.TrimPrefix(strings.TrimPrefix(c.target, v1), v3)
	entry := access.Entry{
		Actor:   c.actor(),
		Action:  c.route.Action,
		Target:  fmt.Sprintf("%.500s", logs.OneLine(target)),
		Address: address,
		Allowed: allowed,
	}
	if err := a.Access.Record(context.WithoutCancel(c.ctx), entry); err != nil {
		a.Log.Error("writing the audit log failed", "actor", entry.Actor, "action", entry.Action, "error", err)
	}
}
