package api

import (
	"baton/internal/access"
	"baton/internal/catalog"
	"baton/internal/ledger"
	"baton/internal/plan"
	"baton/internal/refusal"
	"baton/internal/scheduler"
	"baton/internal/shape"
	"baton/internal/view"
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
	if err != nil || run.Status != ledger.Completed {
		return cmp.Or(err, refusal.Conflict.Errorf("run %d has not ended; cancel it first", run.ID))
	}
	return c.done(c.Purge(c.ctx, run.ID))
}

func (c *call) rerun(run ledger.Run, wanted func(*plan.Leg) bool, err error) error {
	var in shape.Rerun
	if err = cmp.Or(err, c.read(&in)); err != nil {
		return err
	}
	return c.reply(http.StatusCreated, struct{}{}, c.Repeat(c.ctx, c.repository, run, scheduler.Rerun{RunID: run.ID, Actor: c.token.Name, Wanted: wanted, Debug: in.Debug}))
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
func (c *call) awaited() (ledger.Run, []catalog.Environment, error) {
	run, err := c.run()
	if err != nil {
		return run, nil, err
	}
	environments, err := view.Awaited(c.ctx, c.DB, run)
	return run, environments, err
}

func (c *call) listPending() error {
	run, environments, err := c.awaited()
	return c.ok(each(environments, func(e catalog.Environment) shape.PendingDeployment {
		return shape.Pending(e, c.token.Role.Allows(access.Write) && e.MayReview(c.token.Name, run.TriggeringActor) == "")
	}), err)
}

func (c *call) review() error {
	var in shape.Review
	run, environments, err := c.awaited()
	switch err = cmp.Or(err, c.read(&in)); {
	case err != nil:
		return err
	case in.State != "approved" && in.State != "rejected" || len(in.EnvironmentIDs) == 0 || len(in.Comment) > maxComment:
		return refusal.Invalid.Errorf("a review needs environment_ids, a state of approved or rejected, and a comment of up to %d bytes", maxComment)
	}
	var reviews []ledger.Review
	for _, id := range slices.Compact(slices.Sorted(slices.Values(in.EnvironmentIDs))) {
		i := slices.IndexFunc(environments, func(e catalog.Environment) bool { return e.ID == id })
		if i < 0 {
			return refusal.Invalid.Errorf("no job of run %d waits for environment %d", run.ID, id)
		}
		reviews = append(reviews, ledger.Review{Environment: environments[i].Name, Approved: in.State == "approved", Actor: c.token.Name, Comment: in.Comment})
		c.target += " (" + in.State + " " + environments[i].Name + ")"
	}
	// GitHub answers with the deployments that it made. Baton makes none.
	return c.ok([]struct{}{}, c.Review(c.ctx, run.ID, reviews))
}
