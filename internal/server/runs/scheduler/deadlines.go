package scheduler

import (
	"baton/internal/engine/result"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"context"
	"errors"
	"fmt"
	"time"
)

// grace keeps the server's own absence from counting against runners, which could not reach it.
type grace struct {
	lastLook time.Time
	until    time.Time
}

// holds is called at each look at the clock, and reports whether runners still have time to get back in touch.
// It goes by the wall clock, as deadlines do, so that a machine's sleep or a step of the clock counts as an absence.
func (g *grace) holds(now time.Time, lease time.Duration) bool {
	now = now.Round(0) // This drops the monotonic reading.
	if now.Sub(g.lastLook).Abs() > lease/4 {
		g.until = now.Add(lease)
	}
	g.lastLook = now
	return now.Before(g.until)
}

func (c *change) inGrace() bool { return c.s.grace.holds(c.now.Time, c.s.limits.Lease) }

// checkDeadlines acts on whatever is due. During the grace, it only ends the pauses before retries.
func (s *Scheduler) checkDeadlines(ctx context.Context) error {
	// Runners renew by writing, so the server counts as present only while it can write.
	lenient := true
	err := s.change(ctx, func(c *change) error {
		lenient = c.inGrace()
		return nil
	})
	if err != nil {
		return fmt.Errorf("write to the database: %w", err)
	}

	retries := s.eachDue(ctx, store.DueRetries, (*change).jobDue)
	if lenient {
		return retries
	}
	return errors.Join(
		retries,
		s.eachDue(ctx, store.DueLeases, (*change).leaseDue),
		s.eachDue(ctx, store.DueJobs, (*change).jobDue),
		s.eachDue(ctx, store.DueGroupMembers, (*change).memberDue),
	)
}

// dueQuery returns the ids of things of one kind that are due.
type dueQuery func(context.Context, database.Querier, database.Time) ([]int64, error)

// eachDue takes one transaction for each thing that is due, so that a failure holds up nothing else.
func (s *Scheduler) eachDue(ctx context.Context, find dueQuery, act func(c *change, id int64) error) error {
	ids, err := find(ctx, s.db, database.At(time.Now()))
	if err != nil {
		return fmt.Errorf("find what is due: %w", err)
	}
	var failures []error
	for _, id := range ids {
		failures = append(failures, s.change(ctx, func(c *change) error { return act(c, id) }))
	}
	return errors.Join(failures...)
}

func (c *change) leaseDue(id int64) error {
	lease, err := store.LeaseIfDue(c.ctx, c.tx, id, c.now)
	if err != nil || lease == nil {
		return err
	}
	if c.inGrace() {
		return nil
	}
	return c.lose(*lease, fmt.Sprintf("was not heard from for %v", c.s.limits.Lease))
}

func (c *change) jobDue(id int64) error {
	job, err := store.JobIfDue(c.ctx, c.tx, id, c.now)
	if err != nil || job == nil {
		return err
	}
	r, err := c.edit(job.RunID)
	if err != nil {
		return err
	}
	if job.Status == store.Delayed {
		return c.enqueue(r, job)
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

	fleet, err := store.ReadFleet(c.ctx, c.tx, c.now.Time)
	if err != nil {
		return nil, err
	}
	reason, lasting := job.Demand.Why(fleet.Candidates())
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

func (c *change) memberDue(id int64) error {
	member, err := store.GroupMemberIfDue(c.ctx, c.tx, id, c.now)
	if err != nil || member == nil {
		return err
	}
	r, err := c.edit(int64(member.Run))
	if err != nil {
		return err
	}
	group := r.planner.Place(member.Key).Leg.Awaited()
	message := fmt.Sprintf("The concurrency group '%s' did not come free within the queue timeout", group)
	r.planner.Refuse(member.Key, result.CauseTimeout, message)
	r.replanned = true
	return nil
}
