package scheduler

import (
	"baton/internal/engine/result"
	"baton/internal/server/runs/store"
	"context"
	"errors"
	"fmt"
)

// endWaits fails what has waited too long for a runner, a review or a concurrency group. Thousands of those can be due
// together, so they have a loop of their own, and no lost job waits for them.
func (s *Scheduler) endWaits(ctx context.Context) error {
	err := s.eachDue(ctx, store.DueJobs, unlessInGrace((*change).jobDue))
	if err == nil {
		err = s.eachDue(ctx, store.DueGroupMembers, unlessInGrace((*change).memberDue))
	}
	if errors.Is(err, errInGrace) {
		return nil
	}
	return err
}

func (c *change) jobDue(due store.Due) error {
	job, err := store.JobIfDue(c.ctx, c.tx, due.ID, c.now)
	if err != nil || job == nil {
		return err
	}
	if job.Status == store.Delayed {
		r, err := c.editRow(job.RunID)
		if err != nil {
			return err
		}
		return c.enqueue(r, job)
	}

	r, err := c.edit(job.RunID)
	if err != nil {
		return err
	}
	fault, err := c.timeoutOf(job)
	if err != nil {
		return err
	}
	return c.finish(r, job, result.Job{Conclusion: result.Failure, Fault: fault, Refused: true})
}

// timeoutOf returns the fault of a job that has waited for a review or for a runner for too long.
func (c *change) timeoutOf(job *store.Job) (*result.Fault, error) {
	if job.Status == store.Waiting {
		days := reviewTimeout.Hours() / 24
		message := fmt.Sprintf("Nobody reviewed the deployment to '%s' in %v days", job.Facts.Environment, days)
		return &result.Fault{Cause: result.CauseTimeout, Message: message}, nil
	}

	if c.fleet == nil {
		fleet, err := store.ReadFleet(c.ctx, c.tx, c.now.Time)
		if err != nil {
			return nil, err
		}
		c.fleet = new(fleet.Candidates())
	}
	reason, lasting := job.Demand.Why(*c.fleet)
	fault := &result.Fault{
		Cause:    result.CauseTimeout,
		Message:  fmt.Sprintf("No runner took the job in %v: %s", job.Facts.QueueTimeout, reason),
		Location: job.Facts.RunsOn,
		Advice:   "add runners; 'baton runners' lists them",
	}
	if lasting {
		fault.Cause = result.CauseConfig
		fault.Advice = "ask for what a runner has, or add one that has this; 'baton runners' lists them"
	}
	return fault, nil
}

func (c *change) memberDue(due store.Due) error {
	member, err := store.GroupMemberIfDue(c.ctx, c.tx, due.ID, c.now)
	if err != nil || member == nil {
		return err
	}
	r, err := c.edit(due.RunID)
	if err != nil {
		return err
	}
	planner := r.live.planner
	group := planner.Place(member.Key).Leg.Awaited()
	message := fmt.Sprintf("The concurrency group '%s' did not come free within the queue timeout", group)
	planner.Refuse(member.Key, result.CauseTimeout, message)
	return nil
}
