package api

import (
	"baton/internal/base/usererr"
	"baton/internal/engine/plan"
	"baton/internal/server/api/githubjson"
	"baton/internal/server/identity/access"
	"baton/internal/server/repos"
	"baton/internal/server/runs/query"
	"baton/internal/server/runs/scheduler"
	"baton/internal/server/runs/store"
	"cmp"
	"net/http"
	"slices"
)

// maxComment is GitHub's limit on that of a review.
const maxComment = 1024

func cancel(force bool) func(*call) error {
	return func(c *call) error {
		run, err := c.run()
		if err != nil {
			return err
		}
		return c.reply(http.StatusAccepted, struct{}{}, c.Cancel(c.ctx, run.ID, c.token.Name, force))
	}
}

func (c *call) deleteRun() error {
	run, err := c.run()
	if err != nil || run.Status != store.Completed {
		return cmp.Or(err, usererr.Conflict.Errorf("run %d has not ended; cancel it first", run.ID))
	}
	return c.done(c.Purge(c.ctx, run.ID))
}

func (c *call) rerun(run store.Run, wanted func(*plan.Leg) bool, err error) error {
	var in githubjson.Rerun
	if err = cmp.Or(err, c.read(&in)); err != nil {
		return err
	}
	return c.reply(http.StatusCreated, struct{}{}, c.Repeat(c.ctx, c.repository, run, scheduler.Rerun{
		RunID:  run.ID,
		Actor:  c.token.Name,
		Wanted: wanted,
		Debug:  in.Debug,
	}))
}

func (c *call) rerunAll() error {
	run, err := c.run()
	return c.rerun(run, nil, err)
}

func (c *call) rerunFailed() error {
	run, err := c.run()
	return c.rerun(run, (*plan.Leg).CutShort, err)
}

func (c *call) rerunJob() error {
	run, job, err := c.job()
	return c.rerun(run, func(leg *plan.Leg) bool { return leg.Key == job.Leg }, err)
}

// awaited returns the environments for which the run's jobs need a review.
func (c *call) awaited() (store.Run, []repos.Environment, error) {
	run, err := c.run()
	if err != nil {
		return run, nil, err
	}
	environments, err := query.Awaited(c.ctx, c.DB, run)
	return run, environments, err
}

func (c *call) listPending() error {
	run, environments, err := c.awaited()
	return c.ok(each(environments, func(e repos.Environment) githubjson.PendingDeployment {
		return githubjson.Pending(e, c.token.Role.Allows(access.Write) && e.MayReview(c.token.Name, run.TriggeringActor) == "")
	}), err)
}

func (c *call) review() error {
	var in githubjson.Review
	run, environments, err := c.awaited()
	err = cmp.Or(err, c.read(&in))
	switch {
	case err != nil:
		return err
	case in.State != "approved" && in.State != "rejected" || len(in.EnvironmentIDs) == 0 || len(in.Comment) > maxComment:
		return usererr.Invalid.Errorf("a review needs environment_ids, a state of approved or rejected, and a comment of up to %d bytes", maxComment)
	}
	var reviews []store.Review
	for _, id := range slices.Compact(slices.Sorted(slices.Values(in.EnvironmentIDs))) {
		i := slices.IndexFunc(environments, func(e repos.Environment) bool { return e.ID == id })
		if i < 0 {
			return usererr.Invalid.Errorf("no job of run %d waits for environment %d", run.ID, id)
		}
		reviews = append(reviews, store.Review{
			Environment: environments[i].Name,
			Approved:    in.State == "approved",
			Actor:       c.token.Name,
			Comment:     in.Comment,
		})
		c.target += " (" + in.State + " " + environments[i].Name + ")"
	}
	// GitHub answers with the deployments that it made. Baton makes none.
	return c.ok([]struct{}{}, c.Review(c.ctx, run.ID, reviews))
}
