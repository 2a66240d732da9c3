package scheduler

import (
	"baton/internal/base/bytesize"
	"baton/internal/base/logs"
	"baton/internal/engine/diagnose"
	"baton/internal/engine/plan"
	"baton/internal/engine/result"
	"baton/internal/engine/retry"
	"baton/internal/server/runs/store"
	"context"
	"fmt"
	"strings"
)

// lose ends the lease of a runner that is gone. The lease must have its result so far. How completes "The runner ...".
func (c *change) lose(l store.Lease, how string) error {
	fault := &result.Fault{Cause: result.CauseRunnerLost, Message: fmt.Sprintf("The runner '%s' %s", l.RunnerName, how)}
	if last := l.Readings; last.MemoryTotal > 0 {
		readings := fmt.Sprintf("Its last readings: %s of %s of memory available, %s of disk free",
			bytesize.Format(last.MemoryAvailable), bytesize.Format(last.MemoryTotal), bytesize.Format(last.DiskFree))
		fault.Evidence = []string{readings}
	}
	outcome := c.cutOff(&l, result.Failure, fault)
	return c.endTry(l, outcome, "")
}

// cutOff returns the result of a try that ends without its runner's word, and closes its log with the fault.
func (c *change) cutOff(l *store.Lease, conclusion result.Conclusion, fault *result.Fault) result.Job {
	outcome := l.Result
	outcome.Conclusion = conclusion
	outcome.Fault = fault
	outcome.Started = l.Started.Time
	outcome.Ended = c.now.Time
	for i := range outcome.Steps {
		if step := &outcome.Steps[i]; step.Conclusion == "" && !step.Started.IsZero() {
			fault.Step = step.Name
			step.Conclusion = conclusion
			step.Outcome = conclusion
			step.Ended = c.now.Time
		}
	}

	lastLine := logs.ErrorMarker + strings.Join(append([]string{fault.Message}, fault.Evidence...), ". ")
	l.AppendLog(c.tx, l.LogSize, logs.Stamp(nil, c.now.Time, 0, []byte(lastLine+"\n")))
	return outcome
}

// endTry closes a lease, and then retries its job or finishes it.
// Unhealthy is why the runner failed its health check after the job, if it did.
func (c *change) endTry(l store.Lease, outcome result.Job, unhealthy string) error {
	if outcome.Fault != nil { // The change may be made again, with the same outcome.
		outcome.Fault = new(*outcome.Fault)
	}
	return c.about(l.RunID, func() error { return c.retryOrFinish(l, outcome, unhealthy) })
}

func (c *change) retryOrFinish(l store.Lease, outcome result.Job, unhealthy string) error {
	r, err := c.edit(l.RunID)
	if err != nil {
		return err
	}
	job, err := store.JobByID(c.ctx, c.tx, l.JobID)
	if err != nil {
		return err
	}
	if outcome.Fault != nil && unhealthy != "" {
		blameHardware(outcome.Fault, l.RunnerName, unhealthy)
	}
	l.End(c.tx, c.now, outcome)
	if err := c.judgeRunner(l, outcome.Fault, unhealthy); err != nil {
		return fmt.Errorf("judge the runner '%s': %w", l.RunnerName, err)
	}
	c.releaseRunner(l, job)

	switch {
	case outcome.Fault == nil:
	case l.StopReason == "":
		retried, err := c.retry(r, &job, l, outcome)
		if err != nil || retried {
			return err
		}
		diagnose.Exhausted(outcome.Fault, l.Readings)
	case outcome.Fault.Cause == result.CauseRunnerLost: // The job was to stop anyway.
		outcome.Conclusion = result.Cancelled
		outcome.Fault = plan.CancelFault(l.StopReason)
	}
	return c.finish(r, &job, outcome)
}

// blameHardware renames a failure that looked like the job's own, when the runner's health check has failed after it.
func blameHardware(fault *result.Fault, runnerName, unhealthy string) {
	if fault.Cause != result.CauseCode && fault.Signature == "" {
		return
	}
	fault.Cause = result.CauseAccelerator
	fault.Message = fmt.Sprintf("The job failed on the runner '%s', and then %s", runnerName, unhealthy)
	fault.Likely = false
	fault.Signature = ""
	fault.Retry = false
}

// releaseRunner offers a lease's slot to other jobs, and tidies up after its try once the change is committed.
func (c *change) releaseRunner(l store.Lease, job store.Job) {
	c.wakeElsewhere(wakeRunner, l.RunnerID) // Another server on which the runner waits takes it for busy until it asks again.
	c.tx.Afterwards(func() {
		s := c.s
		s.work.Raise()
		s.metrics.TryEnded(job.Demand.Labels, c.now.Sub(l.Started.Time))
		ctx := context.WithoutCancel(c.ctx)
		s.warnIfUntidy(l, s.afterTry(ctx, store.JobKey(job.Leg, l.ID)))
	})
}

// retry delays a job for another try, if the rule says so, and reports whether it did.
func (c *change) retry(r *editedRun, job *store.Job, l store.Lease, outcome result.Job) (bool, error) {
	fault := outcome.Fault
	tries, err := job.CountTries(c.ctx, c.tx)
	if err != nil {
		return false, fmt.Errorf("count the tries of job %d: %w", job.ID, err)
	}
	failure := retry.Failure{
		Outcome:  outcome,
		Tries:    tries,
		Deploys:  job.Facts.Environment != "",
		Demand:   job.Demand,
		RunnerID: l.RunnerID,
		Memory:   l.Share.Memory,
	}
	if retry.NeedsFleet(fault) {
		fleet, err := store.ReadFleet(c.ctx, c.tx, c.now.Time)
		if err != nil {
			return false, err
		}
		failure.Fleet = fleet.Candidates()
	}

	decision := retry.Decide(failure, r.live.policy.For(job.Facts.ID, job.Facts.Labels), c.s.limits.Retries)
	if !decision.Retry {
		decision.Advise(fault)
		return false, nil
	}
	job.Demand = decision.Demand
	job.Deadline = c.after(decision.Delay)
	job.Facts.Notices = append(job.Facts.Notices, decision.Notice)
	c.tx.Afterwards(func() {
		c.s.metrics.Retried(fault.Cause)
		c.s.log.Warn("job retried",
			"run", job.RunID, "job", job.ID, "runner", l.RunnerName, "cause", fault.Cause, "reason", fault.Message)
	})
	return true, c.move(r, job, store.Delayed)
}
