package admin

import (
	"baton/internal/base/logs"
	"baton/internal/base/usererr"
	"baton/internal/forge"
	"baton/internal/server/forges"
	"baton/internal/server/repos"
	"baton/internal/workflow/expr"
	"context"
	"fmt"
	"net/http"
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
func (s *Service) connect(ctx context.Context, r repos.Repository, settings repos.Settings) (forgeLink, error) {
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
	cannotSee := func(reason error) error {
		return usererr.Invalid.Errorf("cannot see %s at %s: %.500s", r.Name, connection.URL, logs.OneLine(reason.Error()))
	}

	link := forgeLink{forge: connection}
	link.facts, err = describe(ctx, client, r, connection)
	if err != nil {
		return forgeLink{}, cannotSee(err)
	}
	found := forge.RepositoryOf(link.facts.Value())
	if err := s.checkNotConnected(ctx, r, connection, found); err != nil {
		return forgeLink{}, err
	}
	if connection.Kind != repos.GitHubApp { // Only without an App does the server look for pull requests itself.
		if err := client.OpenPulls(ctx, found, time.Time{}, link.addOpenPulls); err != nil {
			return forgeLink{}, cannotSee(err)
		}
	}
	return link, nil
}

// describe asks a forge about a repository. One that is connected to that forge already is followed to wherever it has
// moved. If it is gone, the repository that has its name now takes its place.
func describe(ctx context.Context, client forge.Forge, r repos.Repository, at forges.Connection) (*expr.Object, error) {
	name := r.Name
	if r.ForgeID == at.ID {
		facts, err := forge.Find(ctx, client, r.AtForge())
		if forge.StatusOf(err) != http.StatusNotFound {
			return facts, err
		}
		name = r.AtForge().Name
	}

	facts, err := client.Repository(ctx, forge.Repository{Name: name})
	if err != nil {
		return nil, err
	}
	if known := facts.Get("full_name").String(); !strings.EqualFold(known, name) {
		return nil, fmt.Errorf("it is called '%s' there", known)
	}
	return facts, nil
}

// checkNotConnected refuses a forge's repository that the server has under another name. Each event would start runs in both.
func (s *Service) checkNotConnected(
	ctx context.Context, r repos.Repository, at forges.Connection, found forge.Repository,
) error {
	other, exists, err := repos.RepositoryAtForge(ctx, s.db, at.ID, found)
	if err != nil {
		return err
	}
	if exists && other.ID != r.ID && other.AtForge().ID == found.ID {
		const refusal = "this server has %s already, under its former name %s; " +
			"to start afresh, first run 'baton repo remove %[2]s'"
		return usererr.Conflict.Errorf(refusal, found.Name, other.Name)
	}
	return nil
}

// addOpenPulls keeps the number and the head of each pull request. Thousands of whole ones would take too much memory.
func (l *forgeLink) addOpenPulls(pulls []expr.Value) error {
	for _, pull := range pulls {
		head := expr.NewObject().Set("sha", pull.At("head", "sha"))
		l.openPulls = append(l.openPulls, expr.NewObject().Set("number", pull.At("number")).Set("head", head.Value()).Value())
	}
	return nil
}

// apply changes a repository as the settings say, with the link that connect has returned for them. It stores nothing.
func (s *Service) apply(r *repos.Repository, settings repos.Settings, link forgeLink) error {
	if settings.Forge != nil {
		r.Forge = link.forge.Name
		r.ForgeID = link.forge.ID
		r.ForgeURL = link.forge.URL
		r.ForgeKind = link.forge.Kind
		r.SetFacts(link.facts)
		if r.URL == "" {
			r.URL = link.forge.URL + "/" + r.Name + ".git"
		}
	}
	return r.Apply(settings, s.vault)
}
