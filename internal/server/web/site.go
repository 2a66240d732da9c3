package web

import (
	"baton/internal/base/usererr"
	"baton/internal/server/identity/access"
	"embed"
	"log/slog"
	"net/http"
)

//go:embed static
var static embed.FS

// contentPolicy lets a page load nothing but this site's own files, and post forms only to this site.
const (
	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';" +
		ownFormsOnly + " frame-ancestors 'none'; base-uri 'none'"
	ownFormsOnly = " form-action 'self';"
)

const maxForm = 1 << 20

// anyone stands in place of the role for a page that needs none, or that decides for itself.
const anyone access.Role = ""

// site routes requests to pages.
type site struct {
	mux *http.ServeMux
	// identify sets the page's viewer.
	identify func(*page) error
	turns    turns
	log      *slog.Logger
}

func newSite(identify func(*page) error, log *slog.Logger) site {
	s := site{mux: http.NewServeMux(), identify: identify, turns: newTurns(), log: log}
	s.mux.Handle("GET /-/static/{file}", http.StripPrefix("/-", http.FileServerFS(static)))
	s.route("/", anyone, func(*page) error { return usererr.NotFound.Errorf("there is no such page") })
	return s
}

// route adds a page that needs a role.
func (s site) route(pattern string, role access.Role, handle func(*page) error) {
	serve := func(p *page) error {
		if err := s.identify(p); err != nil {
			return err
		}
		if role != anyone {
			if err := p.caller().Require(role); err != nil {
				return err
			}
		}
		return handle(p)
	}
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		p := &page{w: w, r: r, ctx: r.Context(), turns: s.turns}
		defer p.endTurn()
		if err := serve(p); err != nil {
			p.fail(err, s.log)
		}
	})
}

// source finds the run or the job that a page's path names, if the viewer may see it.
type source interface {
	identify(*page) error
	// run returns nil if the page's script has the run already.
	run(*page) (*shownRun, error)
	job(*page) (*shownJob, error)
	// jobForLog may leave out all that the job's log does not need.
	jobForLog(*page) (*shownJob, error)
}

// routeRuns adds the page of a run at a pattern, and those of its jobs below it.
func (s site) routeRuns(runPattern string, from source) {
	s.route("GET "+runPattern, anyone, func(p *page) error { return showRun(p, from) })

	routeJob := func(path string, find func(*page) (*shownJob, error), handle func(*page, *shownJob) error) {
		s.route("GET "+runPattern+"/job/{job}"+path, anyone, func(p *page) error {
			job, err := find(p)
			if err != nil {
				return err
			}
			return handle(p, job)
		})
	}
	routeJob("", from.job, showJob)
	routeJob("/lines", from.jobForLog, showLines)
	routeJob("/search", from.jobForLog, showMatches)
	routeJob("/log.txt", from.jobForLog, downloadLog)
	routeJob("/follow", from.jobForLog, func(p *page, job *shownJob) error { return follow(p, from, job) })
}

// guarded returns the site's handler.
// It refuses large forms and those from other sites, and sets the headers that protect a page.
func (s site) guarded() http.Handler {
	next := http.MaxBytesHandler(http.NewCrossOriginProtection().Handler(s.mux), maxForm)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}
