package scheduler

import (
	"baton/internal/base/usererr"
	"baton/internal/engine/result"
	"baton/internal/server/repos"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// reviewTimeout is GitHub's.
const reviewTimeout = 30 * 24 * time.Hour

// rulesOf returns an environment's. As on GitHub, one that nobody has set up has none.
func (c *change) rulesOf(r *run, name string) (repos.Rules, error) {
	environment, err := repos.Repository{ID: r.RepositoryID}.Environment(c.ctx, c.tx, name)
	if usererr.KindOf(err) == usererr.NotFound {
		err = nil
	}
	return environment.Rules, err
}

// gate reports whether a job may deploy to its environment. If not, it has failed, or waits for a review.
func (c *change) gate(r *run, job *store.Job) (passed bool, err error) {
	name := job.Facts.Environment
	if name == "" {
		return true, nil
	}
	rules, rulesErr := c.rulesOf(r, name)
	reviews, err := r.Reviews(c.ctx, c.tx)
	i := slices.IndexFunc(reviews, func(v store.Review) bool { return v.Environment == strings.ToLower(name) })
	switch objection := rules.Admits(r.Ref); {
	case rulesErr != nil || err != nil:
		return false, cmp.Or(rulesErr, err)
	case objection != "":
		c.fail(r, job, &result.Fault{
			Cause:    result.CauseConfig,
			Message:  fmt.Sprintf("%s to '%s'", objection, name),
			Advice:   "see its rules with 'baton environment list'",
			Location: r.planner.Place(job.Leg).Definition.Environment.Pos.String(),
		})
	case i >= 0 && !reviews[i].Approved:
		message := fmt.Sprintf("The deployment to '%s' was rejected by %s: %s", name, reviews[i].Actor, reviews[i].Comment)
		c.fail(r, job, &result.Fault{Cause: result.CauseCancelled, Message: strings.TrimSuffix(message, ": ")})
	case i < 0 && rules.RequiresApproval:
		job.Status = store.Waiting
		job.Deadline = c.after(reviewTimeout)
		c.saveJob(job)
	default:
		return true, nil
	}
	return false, nil
}

// Review answers the jobs of a run that wait to deploy to some environments, all or none.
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
	jobs, err := store.Jobs(c.ctx, c.tx, `run_id = $1 AND status = 'waiting'`, runID)
	jobs = slices.DeleteFunc(jobs, func(job store.Job) bool {
		return !strings.EqualFold(job.Facts.Environment, review.Environment)
	})
	if _, err := database.First(jobs, err, usererr.Conflict.Errorf("no job of run %d waits to deploy to '%.255s'", runID, review.Environment)); err != nil {
		return err
	}
	r, err := c.edit(runID)
	if err != nil {
		return err
	}
	rules, err := c.rulesOf(r, review.Environment)
	if objection := rules.MayReview(review.Actor, r.TriggeringActor); err != nil || objection != "" {
		return cmp.Or(err, usererr.Forbidden.Errorf("%s may not review '%s': %s", review.Actor, review.Environment, objection))
	}
	c.tx.Exec(`INSERT INTO reviews (run_id, run_attempt, environment_key, approved, actor, comment) VALUES ($1, $2, $3, $4, $5, $6)`,
		r.ID, r.Attempt, strings.ToLower(review.Environment), review.Approved, review.Actor, review.Comment)
	for _, job := range jobs {
		if passed, err := c.gate(r, &job); err != nil {
			return err
		} else if passed {
			c.enqueue(&job)
		}
	}
	return nil
}
