package api

import (
	"baton/internal/base/usererr"
	"baton/internal/server/identity/access"
	"baton/internal/server/repos"
	"baton/internal/server/runs/store"
	"baton/internal/server/triggers"
	"baton/internal/storage/database"
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"
)

func (c *call) listRepositories() error {
	all, err := repos.Repositories(c.ctx, c.DB)
	return listAll(c, "repositories", all, err, asIs)
}

func (c *call) getRepository() error { return c.ok(c.repository, nil) }

func (c *call) addRepository() error {
	var in triggers.Settings
	if err := c.read(&in); err != nil {
		return err
	}
	c.target += "/" + in.Name
	repository, err := c.Add(c.ctx, in)
	return c.reply(http.StatusCreated, repository, err)
}

func (c *call) setRepository() error {
	var in triggers.Settings
	if err := c.read(&in); err != nil {
		return err
	}
	return c.ok(c.Set(c.ctx, c.repository, in))
}

func (c *call) syncRepository() error {
	if err := c.Sync(c.ctx, c.repository.ID); err != nil {
		return triggers.Unreachable(c.repository, err)
	}
	return c.done(nil)
}

// removeRepository deletes its runs first: a failure then leaves a repository that can be removed again.
func (c *call) removeRepository() error {
	open, err := database.Value[int64](c.ctx, c.DB, `SELECT id FROM runs WHERE repository_id = $1 AND status <> 'completed'`, c.repository.ID)
	if open != 0 || err != nil {
		return cmp.Or(err, usererr.Conflict.Errorf("run %d of %s has not ended; cancel it first", open, c.repository.Name))
	}
	runs, err := database.Column[int64](c.ctx, c.DB, `SELECT id FROM runs WHERE repository_id = $1`, c.repository.ID)
	if err = cmp.Or(err, c.Purge(c.ctx, runs...)); err != nil {
		return err
	}
	if _, err = c.Caches.Prune(c.ctx, c.repository.Key(), time.Now(), 0); err != nil {
		return err
	}
	return c.done(c.Remove(c.ctx, c.repository))
}

func (c *call) listEnvironments() error {
	all, err := c.repository.Environments(c.ctx, c.DB)
	return listAll(c, "environments", all, err, asIs)
}

func (c *call) setEnvironment() error {
	var rules repos.Rules
	name := c.r.PathValue("environment")
	tokens, err := c.Access.Tokens(c.ctx)
	err = cmp.Or(err, c.read(&rules))
	for _, reviewer := range rules.Reviewers {
		if !slices.ContainsFunc(tokens, func(t access.Token) bool {
			return strings.EqualFold(t.Name, reviewer) && t.Role.Allows(access.Write)
		}) {
			err = cmp.Or(err, usererr.Invalid.Errorf("no token that may write is called '%.100s'; make it first, with 'baton token create'", reviewer))
		}
	}
	if err == nil {
		err = c.DB.Write(c.ctx, func(tx *database.Tx) error { return c.repository.SetEnvironment(tx, name, rules) })
	}
	if err != nil {
		return err
	}
	return c.ok(c.repository.Environment(c.ctx, c.DB, name))
}

func (c *call) removeEnvironment() error {
	return c.done(c.DB.Write(c.ctx, func(tx *database.Tx) error {
		e, findErr := c.repository.Environment(c.ctx, tx, c.r.PathValue("environment"))
		jobs, err := store.Jobs(c.ctx, tx, `status = 'waiting'`)
		if i := slices.IndexFunc(jobs, func(job store.Job) bool {
			return job.Demand.Repository == c.repository.ID && strings.EqualFold(job.Facts.Environment, e.Name)
		}); i >= 0 {
			return usererr.Conflict.Errorf("run %d waits to deploy to '%s'; review or cancel it first", jobs[i].RunID, e.Name)
		}
		c.repository.DeleteEnvironment(tx, e)
		return cmp.Or(findErr, err)
	}))
}
