package scheduler

import (
	"baton/internal/base/usererr"
	"baton/internal/engine/result"
	"baton/internal/server/repos"
	"baton/internal/server/runs/store"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// reviewTimeout is how long GitHub waits for a review or an approval.
const reviewTimeout = 30 * 24 * time.Hour

// rulesOf returns the rules of an environment. As on GitHub, one that nobody has set up has none.
func (c *change) rulesOf(r *editedRun, name string) (repos.Rules, error) {
	environment, err := repos.Repository{ID: r.row.RepositoryID}.Environment(c.ctx, c.tx, name)
	if usererr.KindOf(err) == usererr.NotFound {
		return repos.Rules{}, nil
	}
	return environment.Rules, err
}

// gate reports whether a job may deploy to its environment. If not, the job has failed, or waits for a review.
func (c *change) gate(r *editedRun, job *store.Job) (bool, error) {
	name := job.Facts.Environment
	if name == "" {
		return true, nil
	}
	rules, err := c.rulesOf(r, name)
	if err != nil {
		return false, err
	}
	if objection := rules.Admits(r.row.Ref); objection != "" {
		return false, c.fail(r, job, &result.Fault{
			Cause:    result.CauseConfig,
			Message:  fmt.Sprintf("%s to '%s'", objection, name),
			Advice:   "see its rules with 'baton environment list'",
			Location: r.live.planner.Place(job.Leg).Definition.Environment.Pos.String(),
		})
	}

	reviews, err := r.row.Reviews(c.ctx, c.tx)
	if err != nil {
		return false, fmt.Errorf("read the reviews of run %d: %w", r.row.ID, err)
	}
	i := slices.IndexFunc(reviews, func(review store.Review) bool { return review.Environment == strings.ToLower(name) })
	switch {
	case i >= 0 && !reviews[i].Approved:
		return false, c.fail(r, job, rejection(name, reviews[i]))
	case i < 0 && rules.RequiresApproval:
		job.Deadline = c.after(reviewTimeout)
		return false, c.move(r, job, store.Waiting)
	default:
		return true, nil
	}
}

func rejection(environment string, review store.Review) *result.Fault {
	message := fmt.Sprintf("The deployment to '%s' was rejected by %s", environment, review.Actor)
	if review.Comment != "" {
		message += ": " + review.Comment
	}
	return &result.Fault{Cause: result.CauseCancelled, Message: message}
}

// Review answers the jobs of a run that wait to deploy to some environments. Either all of the reviews count, or none.
func (s *Scheduler) Review(ctx context.Context, runID int64, reviews []store.Review) error {
	return s.change(ctx, func(c *change) error {
		for _, review := range reviews {
			if err := c.review(runID, review); err != nil {
				return err
			}
		}
		return nil
	})
}

func (c *change) review(runID int64, review store.Review) error {
	row, err := store.RunByID(c.ctx, c.tx, runID)
	if err != nil {
		return err
	}
	jobs, err := row.AwaitingReview(c.ctx, c.tx)
	if err != nil {
		return err
	}
	deploysElsewhere := func(job store.Job) bool { return !strings.EqualFold(job.Facts.Environment, review.Environment) }
	jobs = slices.DeleteFunc(jobs, deploysElsewhere)
	if len(jobs) == 0 {
		return usererr.Conflict.Errorf("no job of run %d waits to deploy to '%.255s'", runID, review.Environment)
	}

	r, err := c.edit(runID)
	if err != nil {
		return err
	}
	rules, err := c.rulesOf(r, review.Environment)
	if err != nil {
		return err
	}
	if objection := rules.MayReview(review.Actor, r.row.TriggeringActor); objection != "" {
		return usererr.Forbidden.Errorf("%s may not review '%s': %s", review.Actor, review.Environment, objection)
	}

	r.row.AddReview(c.tx, review)
	for _, job := range jobs {
		if err := c.about(runID, func() error { return c.admit(r, &job) }); err != nil {
			return err
		}
	}
	return nil
}
