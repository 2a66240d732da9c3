package api

import (
	"baton/internal/base/usererr"
	"baton/internal/engine/plan"
	"baton/internal/server/api/githubjson"
	"baton/internal/server/repos"
	"baton/internal/server/runs/scheduler"
	"baton/internal/server/runs/store"
	"context"
	"net/http"
	"slices"
)

// maxComment is GitHub's limit on the comment of a review.
const maxComment = 1024

// RunControl changes runs that are going on. The scheduler does that.
type RunControl interface {
	Cancel(ctx context.Context, runID int64, actor string, force bool) error
	Approve(ctx context.Context, runID int64, actor string) error
	Review(ctx context.Context, runID int64, reviews []store.Review) error
}

// Purger removes runs that have ended, with their logs and artifacts.
type Purger interface {
	Purge(ctx context.Context, runIDs ...int64) error
}

func (a *API) cancelRun(c *call) error { return a.cancel(c, false) }

func (a *API) forceCancelRun(c *call) error { return a.cancel(c, true) }

func (a *API) cancel(c *call, force bool) error {
	run, err := a.runOf(c)
	if err != nil {
		return err
	}
	if err := a.RunControl.Cancel(c.ctx, run.ID, c.actor(), force); err != nil {
		return err
	}
	return c.reply(http.StatusAccepted, emptyObject{})
}

func (a *API) approveRun(c *call) error {
	run, err := a.runOf(c)
	if err != nil {
		return err
	}
	if err := a.RunControl.Approve(c.ctx, run.ID, c.actor()); err != nil {
		return err
	}
	return c.reply(http.StatusCreated, emptyObject{})
}

func (a *API) deleteRun(c *call) error {
	run, err := a.runOf(c)
	if err != nil {
		return err
	}
	if run.Status != store.Completed {
		return usererr.Conflict.Errorf("run %d has not ended; cancel it first", run.ID)
	}
	if err := a.Purger.Purge(c.ctx, run.ID); err != nil {
		return err
	}
	return c.noContent()
}

func (a *API) rerunAll(c *call) error {
	run, err := a.runOf(c)
	if err != nil {
		return err
	}
	return a.rerun(c, run, nil)
}

func (a *API) rerunFailed(c *call) error {
	run, err := a.runOf(c)
	if err != nil {
		return err
	}
	return a.rerun(c, run, (*plan.Leg).CutShort)
}

func (a *API) rerunJob(c *call) error {
	job, err := a.jobOf(c)
	if err != nil {
		return err
	}
	return a.rerun(c, job.Attempt, func(leg *plan.Leg) bool { return leg.Key == job.Row.Leg })
}

// rerun starts a new attempt of the legs that are wanted or, with nil for that, of all.
func (a *API) rerun(c *call, run store.Run, wanted func(*plan.Leg) bool) error {
	var in githubjson.Rerun
	if err := c.read(&in); err != nil {
		return err
	}
	request := scheduler.Rerun{RunID: run.ID, Actor: c.actor(), Wanted: wanted, Debug: in.Debug}
	if err := a.Triggers.Rerun(c.ctx, c.repository, run, request); err != nil {
		return err
	}
	return c.reply(http.StatusCreated, emptyObject{})
}

func (a *API) listPendingDeployments(c *call) error {
	run, err := a.runOf(c)
	if err != nil {
		return err
	}
	awaited, err := a.Runs.AwaitedEnvironments(c.ctx, run)
	if err != nil {
		return err
	}
	return c.ok(describeEach(awaited, func(e repos.Environment) githubjson.PendingDeployment {
		return githubjson.Pending(e, c.caller.MayReview(e.Rules, run.TriggeringActor))
	}))
}

func (a *API) reviewDeployments(c *call) error {
	run, err := a.runOf(c)
	if err != nil {
		return err
	}
	awaited, err := a.Runs.AwaitedEnvironments(c.ctx, run)
	if err != nil {
		return err
	}
	var in githubjson.Review
	if err := c.read(&in); err != nil {
		return err
	}
	knownState := in.State == "approved" || in.State == "rejected"
	if !knownState || len(in.EnvironmentIDs) == 0 || len(in.Comment) > maxComment {
		const rule = "a review needs environment_ids, a state of approved or rejected, and a comment of up to %d bytes"
		return usererr.Invalid.Errorf(rule, maxComment)
	}

	slices.Sort(in.EnvironmentIDs)
	var reviews []store.Review
	for _, id := range slices.Compact(in.EnvironmentIDs) {
		i := slices.IndexFunc(awaited, func(e repos.Environment) bool { return e.ID == id })
		if i < 0 {
			return usererr.Invalid.Errorf("no job of run %d waits for environment %d", run.ID, id)
		}
		reviews = append(reviews, store.Review{
			Environment: awaited[i].Name,
			Approved:    in.State == "approved",
			Actor:       c.actor(),
			Comment:     in.Comment,
		})
		c.target += " (" + in.State + " " + awaited[i].Name + ")"
	}
	if err := a.RunControl.Review(c.ctx, run.ID, reviews); err != nil {
		return err
	}
	// GitHub answers with the deployments that it has made. Baton makes none.
	return c.ok([]emptyObject{})
}
