package admin

import (
	"baton/internal/base/logs"
	"baton/internal/base/usererr"
	"baton/internal/server/forges"
	"baton/internal/server/repos"
	"baton/internal/workflow/expr"
	"context"
	"fmt"
	"strings"
	"time"
)

// forgeLink is what a forge says of a repository that is being connected to it. The zero forgeLink is to no forge.
type forgeLink struct {
	forge forges.Connection
	facts *expr.Object
	// openPulls were open before the repository was connected, and so are no news.
	openPulls []expr.Value
}

// connect asks the forge that the settings name, if they name one, whether it has the repository.
func (s *Service) connect(ctx context.Context, name string, settings repos.Settings) (forgeLink, error) {
	if !settings.NamesForge() {
		return forgeLink{}, nil
	}
	connection, err := s.forges.Named(ctx, *settings.Forge)
	if err != nil {
		return forgeLink{}, err
	}
	client, err := s.forges.Open(connection)
	if err != nil {
		return forgeLink{}, err
	}
	cannotSee := func(reason string) error {
		return usererr.Invalid.Errorf("cannot see %s at %s: %.500s", name, connection.URL, logs.OneLine(reason))
	}

	link := forgeLink{forge: connection}
	link.facts, err = client.Repository(ctx, name)
	if err != nil {
		return forgeLink{}, cannotSee(err.Error())
	}
	if connection.Kind != repos.GitHubApp { // Only without an App does the server look for pull requests itself.
		link.openPulls, err = client.OpenPulls(ctx, name, time.Time{})
		if err != nil {
			return forgeLink{}, cannotSee(err.Error())
		}
	}
	if known := link.facts.Get("full_name").String(); !strings.EqualFold(known, name) {
		return forgeLink{}, cannotSee(fmt.Sprintf("it is called '%s' there", known))
	}
	return link, nil
}

// apply changes a repository as the settings say, with the link that connect has returned for them. It stores nothing.
func (s *Service) apply(r *repos.Repository, settings repos.Settings, link forgeLink) error {
	if settings.Forge != nil {
		r.Forge = link.forge.Name
		r.ForgeID = link.forge.ID
		r.ForgeURL = link.forge.URL
		r.ForgeKind = link.forge.Kind
		r.Facts = link.facts
		if r.URL == "" {
			r.URL = link.forge.URL + "/" + r.Name + ".git"
		}
	}
	return r.Apply(settings, s.vault)
}
