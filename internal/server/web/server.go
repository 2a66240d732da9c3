package web

import (
	"baton/internal/server/forges"
	"baton/internal/server/identity/access"
	"baton/internal/server/identity/secrets"
	"baton/internal/server/repos"
	"baton/internal/server/runs/query"
	"baton/internal/storage/artifact"
	"baton/internal/storage/database"
	"baton/internal/storage/jobtoken"
	"baton/internal/workflow"
	"context"
	"log/slog"
	"net/http"
	"net/url"
)

// Workflows reads the workflow files of a repository's default branch.
type Workflows interface {
	DispatchEvent(ctx context.Context, repository repos.Repository, path string) (*workflow.Event, error)
}

// Artifacts holds what the jobs of runs have uploaded.
type Artifacts interface {
	Find(ctx context.Context, filter artifact.Filter, page database.Page) ([]artifact.Artifact, int, error)
	Get(ctx context.Context, filter artifact.Filter, id int64) (artifact.Artifact, bool, error)
}

// Values lists variables, and the names of secrets.
type Values interface {
	List(ctx context.Context, kind secrets.Kind, scope secrets.Scope) ([]secrets.Entry, error)
}

// AppSetup guides an administrator through making a GitHub App.
type AppSetup interface {
	SetupForm(ctx context.Context, serverURL, state string) (action, manifest string, err error)
	FinishSetup(ctx context.Context, state, code string) (installURL string, err error)
}

// Server has the pages of `baton serve`. They read through the same services as the API does.
type Server struct {
	// API gets the request that a form stands for.
	API          http.Handler
	Access       *access.Store
	Repositories *repos.Catalog
	Runs         *query.Reader
	Workflows    Workflows
	Artifacts    Artifacts
	Values       Values
	AppSetup     AppSetup
	// Authority signs the URLs of downloads.
	Authority *jobtoken.Authority
	// Provider is nil if people sign in only with tokens.
	Provider *Provider
	// URL is the server's own, without a slash at its end.
	URL string
	Log *slog.Logger
}

// Handler returns the handler of all of the pages.
func (s *Server) Handler() http.Handler {
	const run = "/{owner}/{repo}/actions/runs/{run}"
	site := newSite(s.identify, s.Log)
	site.route("GET /{$}", anyone, s.listRuns)
	site.route("GET /{owner}/{repo}", anyone, func(p *page) error {
		return p.redirect("/?repository=" + url.QueryEscape(p.repositoryName()))
	})
	site.routeRuns(run, s)
	site.route("GET "+run+"/attempts/{attempt}", anyone, func(p *page) error { return showRun(p, s) })
	site.route("GET "+run+"/artifacts/{artifact}", anyone, s.downloadArtifact)
	site.route("GET "+run+"/job/{job}/summaries", anyone, s.showSummaries)

	site.route("GET /dispatch", access.Write, s.showDispatch)
	site.route("GET /fleet", access.Read, s.showFleet)
	site.route("GET /insights", access.Read, s.showInsights)
	site.route("GET /settings", access.Admin, s.showSettings)
	site.route("POST /-/do/{action}", access.Read, s.submit)
	site.route("GET "+forges.SetupPath, anyone, s.newApp)

	site.route("GET /login", anyone, func(p *page) error { return p.show(loginPage(p, s.Provider != nil, "")) })
	site.route("POST /login", anyone, s.signIn)
	site.route("POST /logout", anyone, s.signOut)
	if s.Provider != nil {
		site.route("GET /-/oidc/start", anyone, s.startLogin)
		site.route("GET "+callbackPath, anyone, s.finishLogin)
	}
	return site.guarded()
}
