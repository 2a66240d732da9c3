package web

import "strings"

// newApp is both ends of the trip to GitHub that makes an App. It needs no sign-in: an administrator's command made the state.
func (s *Server) newApp(p *page) error {
	if code := p.query("code"); code != "" {
		installURL, err := s.AppSetup.FinishSetup(p.ctx, p.query("state"), code)
		if err != nil {
			return err
		}
		return p.redirect(installURL)
	}

	action, manifest, err := s.AppSetup.SetupForm(p.ctx, s.URL, p.query("state"))
	if err != nil {
		return err
	}
	// The form goes to GitHub, which may send the browser on to a sign-in elsewhere. So no list of targets would do.
	p.w.Header().Set("Content-Security-Policy", strings.Replace(contentPolicy, ownFormsOnly, "", 1))
	return p.show(newAppPage(p, action, manifest))
}
