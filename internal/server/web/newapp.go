package web

import (
	"strings"
)

// newApp is both ends of the trip to GitHub. It needs no sign-in: an administrator's command made the state.
func (s Server) newApp(p *page) error {
	if code := p.query("code"); code != "" {
		install, err := s.Forges.FinishSetup(p.ctx, p.query("state"), code)
		if err != nil {
			return err
		}
		return p.redirect(install)
	}
	action, manifest, err := s.Forges.SetupForm(p.ctx, string(s.Site), p.query("state"))
	if err != nil {
		return err
	}
	// GitHub may send the browser on to a sign-in elsewhere, which form-action would also have to allow.
	p.w.Header().Set("Content-Security-Policy", strings.Replace(policy, " form-action 'self';", "", 1))
	return p.show(newAppPage(p, action, manifest), nil)
}
