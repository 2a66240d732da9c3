package triggers

import (
	"baton/internal/base/logs"
	"baton/internal/base/usererr"
	"baton/internal/server/repos"
	"baton/internal/source/git"
	"baton/internal/workflow/expr"
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"strings"
	"time"
)

// connection is what a forge says of a repository that is being connected to it.
type connection struct {
	repos.Forge
	facts *expr.Object
	// pulls were open already, and so are no news.
	pulls []expr.Value
}

// connect asks a forge, if the settings name one, whether it has the repository.
func (in *Intake) connect(ctx context.Context, name string, s Settings) (c connection, err error) {
	if s.Forge == nil || *s.Forge == "" {
		return c, nil
	}
	if c.Forge, err = repos.ForgeNamed(ctx, in.DB, *s.Forge); err != nil {
		return c, err
	}
	site, err := in.Forges.Open(c.Forge)
	if err != nil {
		return c, err
	}
	c.facts, err = site.Repository(ctx, name)
	if err == nil && c.Kind != repos.GitHubApp {
		c.pulls, err = site.OpenPulls(ctx, name, time.Time{})
	}
	if known := c.facts.Get("full_name").String(); err == nil && !strings.EqualFold(known, name) {
		err = fmt.Errorf("it is called '%s' there", known)
	}
	if err != nil {
		return c, usererr.Invalid.Errorf("cannot see %s at %s: %.500s", name, c.URL, logs.OneLine(err.Error()))
	}
	return c, nil
}

// forgeAuthorization returns a header with the credentials of a repository's forge, if its URL is there.
func (in *Intake) forgeAuthorization(ctx context.Context, r repos.Repository) (string, error) {
	if r.ForgeID == 0 || !strings.HasPrefix(r.URL, r.ForgeURL+"/") {
		return "", nil
	}
	site, err := in.Forges.OpenByID(ctx, r.ForgeID)
	if err != nil {
		return "", err
	}
	credentials, err := site.GitCredentials(ctx, r.Name)
	return basic(credentials), err
}

func basic(credentials string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(credentials))
}

// serverOf is github.server_url.
func serverOf(r repos.Repository) string { return cmp.Or(r.ForgeURL, git.Forge(r.URL)) }
