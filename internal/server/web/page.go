// Package web is the pages of a server, and of `baton ui`. They only read; a form becomes a request to the API.
package web

import (
	"baton/internal/base/usererr"
	"baton/internal/server/api"
	"baton/internal/server/identity/access"
	"bytes"
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"

	"github.com/a-h/templ"
	"golang.org/x/sync/semaphore"
)

//go:generate go run github.com/a-h/templ/cmd/templ@v0.3.1118 generate

// page is one request, with who is looking.
type page struct {
	w   http.ResponseWriter
	r   *http.Request
	ctx context.Context
	// viewer has no role if nobody has signed in.
	viewer access.Token
	// local is set under `baton ui`.
	local bool
	turns turns
	// turn is nil unless the page has one.
	turn *semaphore.Weighted
	// tag is set on the page of a large run. Its script sends it back, to ask only for a page that is newer.
	tag string
}

// caller returns the viewer in the form that decides what they may see and do.
func (p *page) caller() access.Caller { return access.Caller{Token: p.viewer, OnPage: true} }

func (p *page) may(role access.Role) bool { return p.caller().May(role) }

// query returns a parameter of the page's address, or "".
func (p *page) query(name string) string { return p.r.URL.Query().Get(name) }

// number reads a number from the path or the query. It is 0 if it is absent, negative or no number.
func (p *page) number(name string) int64 {
	n, _ := strconv.ParseInt(p.r.PathValue(name)+p.query(name), 10, 64)
	return max(n, 0)
}

// with returns the page's address with one parameter changed.
func (p *page) with(name, value string) string {
	parameters := p.r.URL.Query()
	parameters.Set(name, value)
	return p.r.URL.EscapedPath() + "?" + parameters.Encode()
}

// render answers with HTML. Like show and redirect it returns nil, so that a handler can end with it.
func (p *page) render(status int, content templ.Component) error {
	html := p.html(content)
	p.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	p.w.WriteHeader(status)
	_, _ = p.w.Write(html) // It fails only if the browser has gone.
	return nil
}

// html makes all of some content, and ends the page's turn. Only the result then stays in memory for a slow browser.
func (p *page) html(content templ.Component) []byte {
	defer p.endTurn()
	var html bytes.Buffer
	_ = content.Render(p.ctx, &html) // It fails only if the browser has gone.
	return html.Bytes()
}

// isRefresh reports whether the request comes from the script of a page that is open.
func (p *page) isRefresh() bool { return p.r.Header.Get("Baton-Refresh") != "" }

func (p *page) show(content templ.Component) error { return p.render(http.StatusOK, content) }

func (p *page) redirect(to string) error {
	http.Redirect(p.w, p.r, to, http.StatusSeeOther)
	return nil
}

func (p *page) signInURL() string { return "/login?next=" + url.QueryEscape(p.r.URL.RequestURI()) }

// fail answers with the page for an error. A browser that has not signed in is sent to do that.
func (p *page) fail(err error, log *slog.Logger) {
	kind := usererr.KindOf(err)
	_, hasToken := p.bearer()
	if kind == usererr.Unauthenticated && !p.local && p.r.Method == http.MethodGet && !hasToken {
		_ = p.redirect(p.signInURL())
		return
	}

	message := err.Error()
	if kind == usererr.None && p.ctx.Err() == nil {
		log.Error("a page failed", "path", p.r.URL.Path, "error", err)
		message = "the server failed; its log says why"
	}
	status := api.StatusOf(err)
	_ = p.render(status, problemPage(p, status, message))
}
