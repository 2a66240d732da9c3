package scheduler

import (
	"baton/internal/engine/matching"
	"baton/internal/engine/plan"
	"baton/internal/engine/result"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"cmp"
	"strings"
	"time"
)

func (c *change) apply(r *run, d plan.Decision) error {
	finished := d.Action == plan.Ended && r.finished[d.Leg.Key]
	r.replanned = r.replanned || !finished
	switch d.Action {
	case plan.Acquire:
		return c.acquire(r, d)
	case plan.Ended:
		if err := c.release(r, d.Leg); err != nil || finished || !d.IsJob() {
			return err
		}
	case plan.Start, plan.Stop:
	}
	job, err := c.jobOf(r, d.Place)
	switch {
	case err != nil:
		return err
	case d.Action == plan.Ended:
		c.complete(r, &job, d.Leg)
		return nil
	case d.Action == plan.Stop:
		return c.stop(r, &job, d.Leg.Cancellation)
	case r.Halted:
		return c.stop(r, &job, r.planner.State().Root.Cancellation)
	}
	passed, err := c.gate(r, &job)
	if passed {
		c.enqueue(&job)
	}
	return err
}

// jobOf returns a leg's job, which is not stored yet if this is the first decision about it.
func (c *change) jobOf(r *run, place *plan.Place) (store.Job, error) {
	leg := place.Leg
	if found, err := store.Jobs(c.ctx, c.tx, `run_id = $1 AND run_attempt = $2 AND leg = $3`, r.ID, r.Attempt, leg.Key); err != nil || len(found) > 0 {
		return database.First(found, err, nil)
	}
	described := r.planner.Describe(place)
	rule := r.policy.For(described.ID, leg.Labels)
	job := store.Job{
		RunID:      r.ID,
		RunAttempt: r.Attempt,
		Leg:        leg.Key,
		Position:   place.Position(),
		Status:     store.Pending,
		Created:    c.now,
		Facts: store.Facts{
			ID:           described.ID,
			Name:         described.Name,
			Matrix:       described.Matrix,
			Needs:        described.Needs,
			Labels:       leg.Labels,
			Group:        leg.RunnerGroup,
			Environment:  leg.Environment,
			QueueTimeout: c.queueTimeout(rule.QueueTimeout),
		},
		Demand: matching.Demand{
			Repository: r.RepositoryID,
			Labels:     matching.Normalize(leg.Labels),
			Group:      strings.ToLower(leg.RunnerGroup),
			Memory:     rule.Memory,
			GPUs:       rule.GPUs,
			TPUs:       *cmp.Or(rule.TPUs, new(0)),
			Priority:   *cmp.Or(rule.Priority, new(0)),
		},
	}
	if place.Definition != nil && place.Definition.RunsOn != nil {
		job.Facts.RunsOn = place.Definition.RunsOn.Pos.String()
	}
	return job, nil
}

// queueTimeout lets a repository's policy shorten the administrator's.
func (s *Scheduler) queueTimeout(wanted time.Duration) time.Duration {
	return min(cmp.Or(wanted, s.QueueTimeout), s.QueueTimeout)
}

func (c *change) enqueue(job *store.Job) {
	job.Status = store.Queued
	job.Queued = c.now
	job.Deadline = c.after(job.Facts.QueueTimeout)
	c.saveJob(job)
	c.wake(wakeDispatcher, 0)
}

// stop tells a job's runner to wind it down or, if it has none, ends it.
func (c *change) stop(r *run, job *store.Job, reason string) error {
	if job.Status != store.InProgress {
		c.finish(r, job, result.Job{Conclusion: result.Cancelled, Fault: plan.CancelFault(reason)})
		return nil
	}
	runners, err := database.Column[int64](c.ctx, c.tx, `UPDATE leases SET stop_reason = $2, stop_at_once = $3 WHERE job_id = $1 AND ended_at IS NULL RETURNING runner_id`, job.ID, reason, r.Halted)
	for _, id := range runners {
		c.wake(wakeRunner, id)
	}
	return err
}

// finish gives the planner a job's result.
func (c *change) finish(r *run, job *store.Job, outcome result.Job) {
	if job.Status == store.Completed {
		return
	}
	r.planner.Finish(job.Leg, outcome)
	r.finished[job.Leg] = true
	r.replanned = r.replanned || outcome.Conclusion != result.Success
	c.complete(r, job, r.planner.Place(job.Leg).Leg)
}

func (c *change) fail(r *run, job *store.Job, fault *result.Fault) {
	c.finish(r, job, result.Job{Conclusion: result.Failure, Fault: fault})
}

func (c *change) complete(r *run, job *store.Job, leg *plan.Leg) {
	job.Status = store.Completed
	job.Conclusion = leg.Conclusion
	job.Fault = leg.Fault
	job.Deadline = database.Time{}
	job.Completed = c.now
	job.Facts.Tolerated = leg.ContinueOnError && leg.Broken()
	job.Facts.Reason = leg.Reason
	c.saveJob(job)
	c.tx.Afterwards(func() {
		c.Metrics.JobEnded(job.Conclusion, job.Fault)
		c.Log.Debug("job ended", "run", r.ID, "job", job.ID, "conclusion", job.Conclusion)
	})
}
