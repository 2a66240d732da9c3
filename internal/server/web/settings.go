package web

import (
	"baton/internal/server/identity/secrets"
	"baton/internal/server/repos"
	"context"
	"slices"
	"strings"
)

// values are the secrets and variables of one scope, with the scopes that there are to choose from.
// A scope is written "owner", "owner/name" or "owner/name:environment".
type values struct {
	scopes             []string
	scope              string
	secrets, variables []secrets.Entry
}

func (s *Server) showSettings(p *page) error {
	all, err := s.Repositories.All(p.ctx)
	if err != nil {
		return err
	}
	tokens, err := s.Access.Tokens(p.ctx)
	if err != nil {
		return err
	}
	var v values
	if len(all) > 0 {
		v, err = s.valuesOf(p, all)
		if err != nil {
			return err
		}
	}
	return p.show(settingsPage(p, all, v, tokens))
}

// valuesOf returns the values of the scope that the page's address names, or else those of the first repository.
func (s *Server) valuesOf(p *page, repositories []repos.Repository) (values, error) {
	scopes, err := s.scopesOf(p.ctx, repositories)
	if err != nil {
		return values{}, err
	}
	v := values{scopes: scopes, scope: repositories[0].Name}
	if slices.Contains(scopes, p.query("scope")) {
		v.scope = p.query("scope")
	}

	scope := secrets.Of(v.scope)
	if repository, environment, ok := strings.Cut(v.scope, ":"); ok {
		scope = secrets.Environment(repository, environment)
	}
	v.secrets, err = s.Values.List(p.ctx, secrets.Secrets, scope)
	if err != nil {
		return values{}, err
	}
	v.variables, err = s.Values.List(p.ctx, secrets.Variables, scope)
	if err != nil {
		return values{}, err
	}
	return v, nil
}

// scopesOf lists each repository after its owner, and before its environments.
func (s *Server) scopesOf(ctx context.Context, repositories []repos.Repository) ([]string, error) {
	var scopes []string
	for _, r := range repositories {
		owner, _, _ := strings.Cut(r.Name, "/")
		if !slices.Contains(scopes, owner) {
			scopes = append(scopes, owner)
		}
		scopes = append(scopes, r.Name)

		environments, err := s.Repositories.Environments(ctx, r)
		if err != nil {
			return nil, err
		}
		for _, e := range environments {
			scopes = append(scopes, r.Name+":"+e.Name)
		}
	}
	return scopes, nil
}
