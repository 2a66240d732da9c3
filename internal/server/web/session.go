package web

import (
	"baton/internal/base/usererr"
	"baton/internal/server/identity/access"
	"baton/internal/storage/jobtoken"
	"cmp"
	"net"
	"net/http"
	"strings"
	"time"
	"unicode"
)

const (
	sessionCookie = "baton_session"
	// A provider's session is the shorter, since only signing in again tells that someone has lost a role there.
	tokenSession, providerSession = 30 * 24 * time.Hour, 12 * time.Hour
)

// identify takes a bearer token, which must be good, or else a session, which may have ended.
func (s Server) identify(p *page) (err error) {
	if text, given := p.bearer(); given {
		p.viewer, err = s.Access.Authenticate(p.ctx, strings.TrimSpace(text))
	} else if cookie, _ := p.r.Cookie(sessionCookie); cookie != nil {
		p.viewer, err = s.Access.Holder(p.ctx, cookie.Value)
		if usererr.KindOf(err) == usererr.Unauthenticated {
			err = nil
		}
	}
	return err
}

// bearer leaves other schemes to whatever proxy they are meant for.
func (p *page) bearer() (token string, given bool) {
	scheme, token, _ := strings.Cut(p.r.Header.Get("Authorization"), " ")
	return token, strings.EqualFold(scheme, "Bearer") || strings.EqualFold(scheme, "token")
}

// setCookie sets one for the browser's session if lifetime is 0, and removes one if it is negative.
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

// ownPath returns an address that came from a browser, if it is one of this site.
func ownPath(address string) string {
	if !strings.HasPrefix(address, "/") || strings.HasPrefix(address, "//") || strings.ContainsFunc(address, func(r rune) bool {
		return r == '\\' || unicode.IsControl(r)
	}) {
		return "/"
	}
	return address
}

func (s Server) signIn(p *page) error {
	token, err := s.Access.Authenticate(p.ctx, strings.TrimSpace(p.r.PostFormValue("token")))
	if err == nil && !token.Role.Allows(access.Read) {
		err = usererr.Unauthenticated.Errorf("that is a runner's token")
	}
	if usererr.KindOf(err) == usererr.Unauthenticated {
		return p.render(http.StatusUnauthorized, loginPage(p, s.Provider != nil, err.Error()))
	} else if err != nil {
		return err
	}
	return s.admit(p, token, tokenSession, p.r.FormValue("next"))
}

func (s Server) admit(p *page, holder access.Token, lifetime time.Duration, next string) error {
	key, err := s.Access.Open(p.ctx, holder, lifetime)
	address, _, _ := net.SplitHostPort(p.r.RemoteAddr)
	err = cmp.Or(err, s.Access.Record(p.ctx, access.Entry{
		Actor:   holder.Name,
		Action:  "session.open",
		Target:  string(holder.Role),
		Address: address,
		Allowed: true,
	}))
	if err != nil {
		return err
	}
	p.setCookie(sessionCookie, key, lifetime)
	return p.redirect(ownPath(next))
}

func (s Server) signOut(p *page) error {
	if cookie, _ := p.r.Cookie(sessionCookie); cookie != nil {
		if err := s.Access.Close(p.ctx, cookie.Value); err != nil {
			return err
		}
	}
	p.setCookie(sessionCookie, "", -time.Second)
	return p.redirect("/login")
}
