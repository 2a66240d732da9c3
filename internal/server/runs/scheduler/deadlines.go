package scheduler

import (
	"baton/internal/engine/plan"
	"baton/internal/engine/result"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"context"
	"errors"
	"fmt"
	"time"
)

// grace keeps the server's own absence from counting against runners, which could not reach it.
type grace struct{ lastLook, until time.Time }

// holds is called at each look at the clock, and reports whether runners still have time to get back in touch.
// It goes by the wall clock, as deadlines do, so that a machine's sleep or a step of the clock counts as an absence.
func (g *grace) holds(now time.Time, lease time.Duration) bool {
	now = now.Round(0)
	if now.Sub(g.lastLook).Abs() > lease/4 {
		g.until = now.Add(lease)
	}
	g.lastLook = now
	return now.Before(g.until)
}

// checkDeadlines takes one transaction for each thing that is due, so that a failure holds up nothing else.
func (s *Scheduler) checkDeadlines(ctx context.Context) error {
	var failures []error
	forEach := func(query string, act func(c *change, id int64) error) {
		ids, err := database.Column[int64](ctx, s.DB, query+` LIMIT 500`, database.At(time.Now()))
		for _, id := range ids {
			err = errors.Join(err, s.change(ctx, func(c *change) error { return act(c, id) }))
		}
		failures = append(failures, err)
	}
	// Runners renew by writing, so the server is present only while it can write.
	lenient := true
	err := s.change(ctx, func(c *change) error {
		lenient = c.grace.holds(c.now.Time, c.Lease)
		return nil
	})
	forEach(`SELECT id FROM jobs WHERE deadline <= $1 AND status = 'delayed'`, (*change).jobDue)
	if !lenient && err == nil {
		forEach(`SELECT id FROM leases WHERE expires_at <= $1 AND ended_at IS NULL`, (*change).leaseDue)
		forEach(`SELECT id FROM jobs WHERE deadline <= $1`, (*change).jobDue)
		forEach(`SELECT id FROM group_members WHERE deadline <= $1`, (*change).memberDue)
	}
	return errors.Join(append(failures, err)...)
}

func (c *change) leaseDue(id int64) error {
	leases, err := store.Attempts(c.ctx, c.tx, `id = $1 AND expires_at <= $2 AND ended_at IS NULL`, id, c.now)
	if len(leases) == 0 || c.grace.holds(c.now.Time, c.Lease) {
		return err
	}
	return c.lose(leases[0], fmt.Sprintf("was not heard from for %v", c.Lease))
}

func (c *change) jobDue(id int64) error {
	jobs, err := store.Jobs(c.ctx, c.tx, `id = $1 AND deadline <= $2`, id, c.now)
	if len(jobs) == 0 {
		return err
	}
	job := &jobs[0]
	r, err := c.edit(job.RunID)
	if err != nil {
		return err
	}
	fault := &result.Fault{Cause: result.CauseTimeout}
	switch job.Status {
	case store.Delayed:
		c.enqueue(job)
		return nil
	case store.Waiting:
		fault.Message = fmt.Sprintf("Nobody reviewed the deployment to '%s' in %v days", job.Facts.Environment, reviewTimeout.Hours()/24)
	default:
		fleet, err := store.ReadFleet(c.ctx, c.tx, c.now.Time)
		if err != nil {
			return err
		}
		reason, lasting := job.Demand.Why(fleet.Offers())
		fault.Message = fmt.Sprintf("No runner took the job in %v: %s", job.Facts.QueueTimeout, reason)
		fault.Location = job.Facts.RunsOn
		fault.Advice = "add runners; 'baton runners' lists them"
		if lasting {
			fault.Cause = result.CauseConfig
			fault.Advice = "ask for what a runner has, or add one that has this; 'baton runners' lists them"
		}
	}
	c.finish(r, job, result.Job{Conclusion: result.Failure, Fault: fault, Refused: true})
	return nil
}

func (c *change) memberDue(id int64) error {
	members, err := database.Rows(c.ctx, c.tx, func(m *plan.Member) []any {
		return []any{&m.Run, &m.Key}
	}, `SELECT run_id, leg FROM group_members WHERE id = $1 AND deadline <= $2`, id, c.now)
	if len(members) == 0 {
		return err
	}
	return c.replan(members[0], func(p *plan.Planner) {
		key := members[0].Key
		p.Refuse(key, result.CauseTimeout, fmt.Sprintf("The concurrency group '%s' did not come free within the queue timeout", p.Place(key).Leg.Awaited()))
	})
}
