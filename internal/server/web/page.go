// Package web is the pages of a server, and of `baton ui`. They only read; a form becomes a request to the API.
package web

//go:generate go run github.com/a-h/templ/cmd/templ@v0.3.1118 generate

import (
	"baton/internal/base/usererr"
	"baton/internal/server/api"
	"baton/internal/server/identity/access"
	"context"
	"embed"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"

	"github.com/a-h/templ"
)

//go:embed static
var static embed.FS

const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"

// page is one request, with who is looking.
type page struct {
	w   http.ResponseWriter
	r   *http.Request
	ctx context.Context
	// viewer has no role if nobody has signed in.
	viewer access.Token
	// local is set under `baton ui`.
	local bool
}

func (p *page) may(role access.Role) bool { return p.viewer.Role.Allows(role) }

func (p *page) query(name string) string { return p.r.URL.Query().Get(name) }

// number reads one from the path or the query. Anything else is 0.
func (p *page) number(name string) int64 {
	n, _ := strconv.ParseInt(p.r.PathValue(name)+p.query(name), 10, 64)
	return max(n, 0)
}

// with returns the page's address with one parameter changed.
func (p *page) with(name, value string) string {
	query := p.r.URL.Query()
	query.Set(name, value)
	return p.r.URL.EscapedPath() + "?" + query.Encode()
}

func (p *page) render(status int, content templ.Component) error {
	p.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	p.w.WriteHeader(status)
	_ = content.Render(p.ctx, p.w) // it fails only if the browser has gone
	return nil
}

func (p *page) show(content templ.Component, err error) error {
	if err != nil {
		return err
	}
	return p.render(http.StatusOK, content)
}

func (p *page) redirect(to string) error {
	http.Redirect(p.w, p.r, to, http.StatusSeeOther)
	return nil
}

func (p *page) signInURL() string { return "/login?next=" + url.QueryEscape(p.r.URL.RequestURI()) }

func (p *page) fail(err error, log *slog.Logger) {
	message := err.Error()
	_, withToken := p.bearer()
	switch kind := usererr.KindOf(err); {
	case kind == usererr.Unauthenticated && !p.local && p.r.Method == http.MethodGet && !withToken:
		_ = p.redirect(p.signInURL())
		return
	case kind == usererr.None && p.ctx.Err() == nil:
		log.Error("a page failed", "route", p.r.Pattern, "error", err)
		message = "the server failed; its log says why"
	}
	_ = p.render(api.StatusOf(err), problemPage(p, api.StatusOf(err), message))
}

// site routes pages. Identify says who asks.
type site struct {
	*http.ServeMux
	identify func(*page) error
	log      *slog.Logger
}

func newSite(identify func(*page) error, log *slog.Logger) site {
	s := site{http.NewServeMux(), identify, log}
	s.Handle("GET /-/static/{file}", http.StripPrefix("/-", http.FileServerFS(static)))
	s.route("/", "", func(*page) error { return usererr.NotFound.Errorf("there is no such page") })
	return s
}

// route adds one that needs a role, or with "" decides for itself.
func (s site) route(pattern string, role access.Role, handle func(*page) error) {
	s.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		p := &page{w: w, r: r, ctx: r.Context()}
		err := s.identify(p)
		switch {
		case err != nil:
		case role == "" || p.may(role):
			err = handle(p)
		case p.viewer.Role == "":
			err = errSignIn
		default:
			err = usererr.Forbidden.Errorf("this needs the role %s, and you have the role %s", role, p.viewer.Role)
		}
		if err != nil {
			p.fail(err, s.log)
		}
	})
}

var errSignIn = usererr.Unauthenticated.Errorf("sign in to see this")

func (s site) guarded() http.Handler {
	const maxForm = 1 << 20
	next := http.MaxBytesHandler(http.NewCrossOriginProtection().Handler(s), maxForm)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range map[string]string{
			"Content-Security-Policy": policy,
			"X-Content-Type-Options":  "nosniff",
			"Referrer-Policy":         "same-origin",
			"Cache-Control":           "no-store",
		} {
			w.Header().Set(name, value)
		}
		next.ServeHTTP(w, r)
	})
}
