package api

import (
	"baton/internal/server/api/githubjson"
	"baton/internal/server/runs/store"
	"cmp"
	"slices"
	"time"
)

func (c *call) listRunners() error {
	fleet, err := store.ReadFleet(c.ctx, c.DB, time.Now())
	return listAll(c, "runners", fleet, err, asIs)
}

func (c *call) listRunnerShapes() error {
	fleet, err := store.ReadFleet(c.ctx, c.DB, time.Now())
	fleet = slices.DeleteFunc(fleet, func(s store.Standing) bool { return cmp.Or(c.query("name"), s.Name) != s.Name })
	return listAll(c, "runners", fleet, err, githubjson.RunnerOf)
}

func (c *call) getRunnerShape() error {
	runner, findErr := store.RunnerCalled(c.ctx, c.DB, c.r.PathValue("runner"))
	leases, err := store.Leases(c.ctx, c.DB, `runner_id = $1 AND ended_at IS NULL`, runner.ID)
	return c.ok(githubjson.RunnerOf(runner.Standing(leases, time.Now())), cmp.Or(findErr, err))
}

func (c *call) drainRunner() error {
	return c.done(c.Drain(c.ctx, c.r.PathValue("runner"), c.token.Name))
}

func (c *call) resumeRunner() error { return c.done(c.Resume(c.ctx, c.r.PathValue("runner"))) }

func (c *call) removeRunner() error { return c.done(c.Forget(c.ctx, c.r.PathValue("runner"))) }

func (c *call) scrape() error {
	c.Metrics.Handler().ServeHTTP(c.w, c.r)
	return nil
}
