package api

import (
	"baton/internal/server/api/githubjson"
	"baton/internal/server/runs/store"
	"context"
	"slices"
)

// FleetControl makes an administrator's changes to runners. The scheduler does that.
type FleetControl interface {
	Drain(ctx context.Context, name, actor string) error
	Resume(ctx context.Context, name string) error
	Forget(ctx context.Context, name string) error
}

func (a *API) listRunners(c *call) error {
	fleet, err := a.Runs.Fleet(c.ctx)
	if err != nil {
		return err
	}
	return replyWithList(c, "runners", fleet)
}

func (a *API) listGitHubRunners(c *call) error {
	fleet, err := a.Runs.Fleet(c.ctx)
	if err != nil {
		return err
	}
	if name := c.query("name"); name != "" {
		fleet = slices.DeleteFunc(fleet, func(s store.Standing) bool { return s.Name != name })
	}
	return replyWithList(c, "runners", describeEach(fleet, githubjson.RunnerOf))
}

func (a *API) getGitHubRunner(c *call) error {
	runner, err := a.Runs.Runner(c.ctx, c.path("runner"))
	if err != nil {
		return err
	}
	return c.ok(githubjson.RunnerOf(runner))
}

func (a *API) drainRunner(c *call) error {
	if err := a.FleetControl.Drain(c.ctx, c.path("runner"), c.actor()); err != nil {
		return err
	}
	return c.noContent()
}

func (a *API) resumeRunner(c *call) error {
	if err := a.FleetControl.Resume(c.ctx, c.path("runner")); err != nil {
		return err
	}
	return c.noContent()
}

func (a *API) removeRunner(c *call) error {
	if err := a.FleetControl.Forget(c.ctx, c.path("runner")); err != nil {
		return err
	}
	return c.noContent()
}

func (a *API) scrape(c *call) error {
	a.Metrics.ServeHTTP(c.w, c.r)
	return nil
}
