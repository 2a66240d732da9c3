package api

import (
	"baton/internal/server/repos"
	"net/http"
)

func (a *API) listRepositories(c *call) error {
	all, err := a.Repositories.All(c.ctx)
	if err != nil {
		return err
	}
	return replyWithList(c, "repositories", all)
}

func (a *API) getRepository(c *call) error { return c.ok(c.repository) }

func (a *API) getGitHubRepository(c *call) error { return c.ok(c.site().Repository(c.repository)) }

func (a *API) addRepository(c *call) error {
	var in repos.Settings
	if err := c.read(&in); err != nil {
		return err
	}
	c.target += "/" + in.Name
	added, err := a.Admin.Add(c.ctx, in)
	if err != nil {
		return err
	}
	return c.reply(http.StatusCreated, added)
}

func (a *API) setRepository(c *call) error {
	var in repos.Settings
	if err := c.read(&in); err != nil {
		return err
	}
	changed, err := a.Admin.Set(c.ctx, c.repository, in)
	if err != nil {
		return err
	}
	return c.ok(changed)
}

func (a *API) syncRepository(c *call) error {
	if err := a.Triggers.Sync(c.ctx, c.repository); err != nil {
		return err
	}
	return c.noContent()
}

func (a *API) removeRepository(c *call) error {
	if err := a.Admin.Remove(c.ctx, c.repository); err != nil {
		return err
	}
	return c.noContent()
}

func (a *API) listEnvironments(c *call) error {
	all, err := a.Repositories.Environments(c.ctx, c.repository)
	if err != nil {
		return err
	}
	return replyWithList(c, "environments", all)
}

func (a *API) setEnvironment(c *call) error {
	var rules repos.Rules
	if err := c.read(&rules); err != nil {
		return err
	}
	environment, err := a.Admin.SetEnvironment(c.ctx, c.repository, c.path("environment"), rules)
	if err != nil {
		return err
	}
	return c.ok(environment)
}

func (a *API) removeEnvironment(c *call) error {
	if err := a.Admin.RemoveEnvironment(c.ctx, c.repository, c.path("environment")); err != nil {
		return err
	}
	return c.noContent()
}
