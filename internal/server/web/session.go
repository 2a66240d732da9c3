package web

import (
	"baton/internal/base/usererr"
	"baton/internal/server/identity/access"
	"baton/internal/storage/jobtoken"
	"net"
	"net/http"
	"strings"
	"time"
	"unicode"
)

const (
	sessionCookie = "baton_session"
	tokenSession  = 30 * 24 * time.Hour
	// providerSession is shorter, since only a new sign-in tells that someone has lost a role at the provider.
	providerSession = 12 * time.Hour
)

// identify sets the page's viewer from a bearer token, which must be good, or else from a session, which may have ended.
func (s *Server) identify(p *page) error {
	if text, given := p.bearer(); given {
		var err error
		p.viewer, err = s.Access.Authenticate(p.ctx, strings.TrimSpace(text))
		return err
	}

	p.viewer = access.Token{}
	key, given := p.cookie(sessionCookie)
	if !given {
		return nil
	}
	holder, err := s.Access.SessionHolder(p.ctx, key)
	if err != nil && usererr.KindOf(err) != usererr.Unauthenticated {
		return err
	}
	p.viewer = holder
	return nil
}

// cookie returns the value of a cookie. It reports false if the browser has sent none of that name.
func (p *page) cookie(name string) (string, bool) {
	cookie, err := p.r.Cookie(name)
	if err != nil {
		return "", false
	}
	return cookie.Value, true
}

// bearer returns the token in the Authorization header. It leaves other schemes to whatever proxy they are meant for.
func (p *page) bearer() (token string, given bool) {
	scheme, token, _ := strings.Cut(p.r.Header.Get("Authorization"), " ")
	return token, strings.EqualFold(scheme, "Bearer") || strings.EqualFold(scheme, "token")
}

// setCookie sets a cookie. With a lifetime of 0 it lasts until the browser closes, and with a negative one it is removed.
func (p *page) setCookie(name, value string, lifetime time.Duration) {
	http.SetCookie(p.w, &http.Cookie{
		Name:     name,
		Value:    value,
		Path:     "/",
		MaxAge:   int(lifetime.Seconds()),
		HttpOnly: true,
		SameSite: http.SameSiteLaxMode,
		Secure:   strings.HasPrefix(jobtoken.Origin(p.r), "https:"),
	})
}

// ownPath returns an address that came from a browser if it leads to this site, and otherwise "/".
func ownPath(address string) string {
	// A browser takes a backslash for a slash and drops control characters, so either could hide a leading "//".
	disguises := func(r rune) bool { return r == '\\' || unicode.IsControl(r) }
	if !strings.HasPrefix(address, "/") || strings.HasPrefix(address, "//") || strings.ContainsFunc(address, disguises) {
		return "/"
	}
	return address
}

func (s *Server) signIn(p *page) error {
	refuse := func(reason string) error {
		return p.render(http.StatusUnauthorized, loginPage(p, s.Provider != nil, reason))
	}
	token, err := s.Access.Authenticate(p.ctx, strings.TrimSpace(p.r.PostFormValue("token")))
	switch {
	case usererr.KindOf(err) == usererr.Unauthenticated:
		return refuse(err.Error())
	case err != nil:
		return err
	case !token.Role.Allows(access.Read):
		return refuse("that is a runner's token")
	}
	return s.startSession(p, token, tokenSession, p.r.FormValue("next"))
}

// startSession signs the browser in, and sends it on to the next page.
func (s *Server) startSession(p *page, holder access.Token, lifetime time.Duration, next string) error {
	key, err := s.Access.OpenSession(p.ctx, holder, lifetime)
	if err != nil {
		return err
	}
	address, _, _ := net.SplitHostPort(p.r.RemoteAddr)
	entry := access.Entry{
		Actor:   holder.Name,
		Action:  "session.open",
		Target:  string(holder.Role),
		Address: address,
		Allowed: true,
	}
	if err := s.Access.Record(p.ctx, entry); err != nil {
		return err
	}
	p.setCookie(sessionCookie, key, lifetime)
	return p.redirect(ownPath(next))
}

func (s *Server) signOut(p *page) error {
	if key, given := p.cookie(sessionCookie); given {
		if err := s.Access.CloseSession(p.ctx, key); err != nil {
			return err
		}
	}
	p.setCookie(sessionCookie, "", -time.Second)
	return p.redirect("/login")
}
