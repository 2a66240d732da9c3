package scheduler

import (
	"baton/internal/engine/matching"
	"baton/internal/engine/plan"
	"baton/internal/engine/policy"
	"baton/internal/engine/result"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"fmt"
	"strings"
	"time"
)

// ruleFor returns what the run's policy says of a leg.
func (r *editedRun) ruleFor(place *plan.Place) policy.Rule {
	if place.Job == nil { // The leg is the run itself.
		return r.live.policy.For("", nil)
	}
	return r.live.policy.For(place.Job.ID, place.Leg.Labels)
}

// queueTimeout returns the administrator's queue timeout, unless a rule makes it shorter.
func (c *change) queueTimeout(rule policy.Rule) time.Duration {
	if rule.QueueTimeout == 0 {
		return c.s.limits.QueueTimeout
	}
	return min(rule.QueueTimeout, c.s.limits.QueueTimeout)
}

// jobOf returns a leg's job. If this is the first decision about the leg, the job is pending, and is not stored yet.
func (c *change) jobOf(r *editedRun, place *plan.Place) (*store.Job, error) {
	leg := place.Leg
	stored, err := r.row.JobOfLeg(c.ctx, c.tx, leg.Key)
	if err != nil || stored != nil {
		return stored, err
	}

	described := r.live.planner.Describe(place)
	rule := r.ruleFor(place)
	job := &store.Job{
		RunID:      r.row.ID,
		RunAttempt: r.row.Attempt,
		Leg:        leg.Key,
		Position:   place.Position(),
		Status:     store.Pending,
		Created:    c.now,
		Demand:     demandOf(r.row.RepositoryID, leg, rule),
		Facts: store.Facts{
			ID:           described.ID,
			Name:         described.Name,
			Matrix:       described.Matrix,
			Needs:        described.Needs,
			Labels:       leg.Labels,
			Group:        leg.RunnerGroup,
			Environment:  leg.Environment,
			QueueTimeout: c.queueTimeout(rule),
		},
	}
	if place.Definition != nil && place.Definition.RunsOn != nil {
		job.Facts.RunsOn = place.Definition.RunsOn.Pos.String()
	}
	return job, nil
}

func demandOf(repositoryID int64, leg *plan.Leg, rule policy.Rule) matching.Demand {
	demand := matching.Demand{
		Repository: repositoryID,
		Labels:     matching.Normalize(leg.Labels),
		Group:      strings.ToLower(leg.RunnerGroup),
		Memory:     rule.Memory,
		GPUs:       rule.GPUs,
	}
	if rule.TPUs != nil {
		demand.TPUs = *rule.TPUs
	}
	if rule.Priority != nil {
		demand.Priority = *rule.Priority
	}
	return demand
}

// move changes a job's status, and has the forge told. Until a run is approved, its only check is the approval's.
func (c *change) move(r *editedRun, job *store.Job, to store.Status) error {
	if err := job.Move(c.tx, to); err != nil {
		return err
	}
	if !r.row.Unapproved {
		c.s.checks.MarkJob(c.tx, r.row, job.ID)
	}
	return nil
}

// admit queues a job, if its environment lets it deploy.
func (c *change) admit(r *editedRun, job *store.Job) error {
	passed, err := c.gate(r, job)
	if err != nil || !passed {
		return err
	}
	return c.enqueue(r, job)
}

func (c *change) enqueue(r *editedRun, job *store.Job) error {
	job.Queued = c.now
	job.Deadline = c.after(job.Facts.QueueTimeout)
	c.wake(wakeDispatcher, 0)
	return c.move(r, job, store.Queued)
}

// stop tells a job's runner to wind it down. If the job has no runner, stop ends it.
func (c *change) stop(r *editedRun, job *store.Job, reason string) error {
	if job.Status != store.InProgress {
		return c.finish(r, job, result.Job{Conclusion: result.Cancelled, Fault: plan.CancelFault(reason)})
	}
	runnerID, err := job.StopLease(c.ctx, c.tx, reason, r.row.Halted)
	if err != nil {
		return fmt.Errorf("stop job %d: %w", job.ID, err)
	}
	c.wake(wakeRunner, runnerID)
	return nil
}

func (c *change) fail(r *editedRun, job *store.Job, fault *result.Fault) error {
	return c.finish(r, job, result.Job{Conclusion: result.Failure, Fault: fault})
}

// finish gives the planner a job's result, and ends the job.
func (c *change) finish(r *editedRun, job *store.Job, outcome result.Job) error {
	if job.Status == store.Completed {
		return nil
	}
	fault := outcome.Fault
	if fault != nil { // The plan needs only the cause. The rest is the job's to keep, and may be large.
		outcome.Fault = &result.Fault{Cause: fault.Cause}
	}
	r.live.planner.Finish(job.Leg, outcome)
	r.finished[job.Leg] = true

	ended := *r.live.planner.Place(job.Leg).Leg
	if ended.Fault == outcome.Fault {
		ended.Fault = fault
	}
	return c.complete(r, job, &ended)
}

// complete ends a job as the planner has ended its leg.
func (c *change) complete(r *editedRun, job *store.Job, leg *plan.Leg) error {
	if job.Status == store.Completed {
		return nil
	}
	job.Conclusion = leg.Conclusion
	job.Fault = leg.Fault
	job.Deadline = database.Time{}
	job.Completed = c.now
	job.Facts.Tolerated = leg.ContinueOnError && leg.Broken()
	job.Facts.Reason = leg.Reason
	c.tx.Afterwards(func() {
		c.s.metrics.JobEnded(job.Conclusion, job.Fault)
		c.s.log.Debug("job ended", "run", job.RunID, "job", job.ID, "conclusion", job.Conclusion)
	})
	return c.move(r, job, store.Completed)
}
