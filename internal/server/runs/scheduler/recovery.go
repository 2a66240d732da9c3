package scheduler

import (
	"baton/internal/base/bytesize"
	"baton/internal/base/logs"
	"baton/internal/engine/diagnose"
	"baton/internal/engine/plan"
	"baton/internal/engine/result"
	"baton/internal/server/runs/logstore"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
)

// maxStrikes is how many infrastructure failures in a row put a runner in quarantine.
const maxStrikes = 3

// lose ends the lease of a runner that is gone. How completes "The runner ...".
func (c *change) lose(l store.Lease, how string) error {
	outcome := l.Result
	fault := &result.Fault{Cause: result.CauseRunnerLost, Message: fmt.Sprintf("The runner '%s' %s", l.RunnerName, how)}
	for i, step := range outcome.Steps {
		if step.Conclusion == "" && !step.Started.IsZero() {
			fault.Step = step.Name
			outcome.Steps[i].Conclusion = result.Failure
			outcome.Steps[i].Outcome = result.Failure
			outcome.Steps[i].Ended = c.now.Time
		}
	}
	if last := l.Readings; last.MemoryTotal > 0 {
		fault.Evidence = []string{fmt.Sprintf("Its last readings: %s of %s of memory available, %s of disk free",
			bytesize.Format(last.MemoryAvailable), bytesize.Format(last.MemoryTotal), bytesize.Format(last.DiskFree))}
	}
	note := logs.Stamp(nil, c.now.Time, 0, []byte(logs.ErrorMarker+strings.Join(append([]string{fault.Message}, fault.Evidence...), ". ")+"\n"))
	logstore.Append(c.tx, l.ID, l.LogSize, note)
	l.LogSize += int64(len(note))
	outcome.Conclusion = result.Failure
	outcome.Fault = fault
	outcome.Started = l.Started.Time
	outcome.Ended = c.now.Time
	return c.end(l, outcome, "")
}

// end closes a lease, and retries its job or finishes it. Unhealthy is why the runner failed its health check after the job.
func (c *change) end(l store.Lease, outcome result.Job, unhealthy string) error {
	r, err := c.edit(l.RunID)
	if err != nil {
		return err
	}
	job, err := store.JobByID(c.ctx, c.tx, l.JobID)
	if err != nil {
		return err
	}
	if fault := outcome.Fault; fault != nil && (fault.Cause == result.CauseCode || fault.Signature != "") && unhealthy != "" {
		fault.Likely = false
		fault.Signature = ""
		fault.Retry = false
		fault.Cause = result.CauseAccelerator
		fault.Message = fmt.Sprintf("The job failed on the runner '%s', and then %s", l.RunnerName, unhealthy)
	}
	l.End(c.tx, c.now, outcome)
	if err := c.judge(l, outcome.Fault, unhealthy); err != nil {
		return err
	}
	c.wakeElsewhere(wakeRunner, l.RunnerID) // a server that it waits on takes it for busy until it asks again
	c.tx.Afterwards(func() {
		c.work.Raise()
		c.Metrics.Attempted(job.Demand.Labels, c.now.Sub(l.Started.Time))
		ctx := context.WithoutCancel(c.ctx)
		c.tidy(l, c.Logs.Pack(ctx, l.Log(), l.LogSize, true), c.Released(ctx, store.JobKey(job.Leg, l.ID)))
	})
	switch {
	case outcome.Fault == nil:
	case l.StopReason == "":
		if retried, err := c.retry(r, &job, l, outcome); retried || err != nil {
			return err
		}
		diagnose.Exhausted(outcome.Fault, l.Readings)
	case outcome.Fault.Cause == result.CauseRunnerLost:
		outcome.Conclusion = result.Cancelled
		outcome.Fault = plan.CancelFault(l.StopReason)
	}
	c.finish(r, &job, outcome)
	return nil
}

// retry follows the table in docs/causes.md. Where it decides against one, it says why in the fault's advice.
func (c *change) retry(r *run, job *store.Job, l store.Lease, outcome result.Job) (bool, error) {
	fault := outcome.Fault
	rule := r.policy.For(job.Facts.ID, job.Facts.Labels)
	next := job.Demand
	decline := func(why string) (bool, error) {
		fault.Advice = strings.TrimPrefix(fault.Advice+"; "+why, "; ")
		return false, nil
	}
	lacking := "" // what to say if no runner suits the retry
	cause := fault.Cause
	if fault.Signature != "" { // a job controls its log, so text counts only where policy says so
		cause = map[bool]result.Cause{false: result.CauseCode, true: result.CauseExecutor}[fault.Retry]
	}
	switch cause {
	case result.CauseRunnerLost, result.CauseExecutor, result.CauseNetwork, result.CauseAccelerator:
		next.Avoid = append(slices.Clip(next.Avoid), l.RunnerID)
	case result.CauseOutOfMemory:
		next.Memory = rule.RetryMemory
		next.Uncapped = true
		if next.Memory <= l.Share.Memory {
			return false, nil
		}
		lacking = "no runner can give it its retry-memory"
	case result.CauseDiskFull:
		next.Exclude = append(slices.Clip(next.Exclude), l.RunnerID)
		lacking = "there is no other runner to try it on"
	default:
		return false, nil
	}
	if lacking != "" {
		if fleet, err := store.ReadFleet(c.ctx, c.tx, c.now.Time); err != nil {
			return false, err
		} else if !slices.ContainsFunc(fleet.Offers(), next.Suits) {
			return decline(lacking)
		}
	}
	attempts, err := database.Value[int](c.ctx, c.tx, `SELECT COUNT(*) FROM leases WHERE job_id = $1`, job.ID)
	// A runner that was lost may have begun a step without saying so.
	begun := fault.Cause == result.CauseRunnerLost || slices.ContainsFunc(outcome.Steps, func(step result.Step) bool {
		return !step.Started.IsZero()
	})
	switch allowed := min(*cmp.Or(rule.Retries, &c.MaxRetries), c.MaxRetries); {
	case err != nil:
		return false, err
	case job.Facts.Environment != "" && begun && !*cmp.Or(rule.RetryDeployments, new(false)):
		return decline("it was not retried, since it may have begun to deploy; 'retry-deployments' in baton.yml allows that")
	case allowed == 0:
		return decline("retries are off for this job")
	case attempts > allowed:
		return decline(fmt.Sprintf("it was tried %d times", attempts))
	}
	job.Demand = next
	job.Status = store.Delayed
	job.Deadline = c.after(c.RetryDelay << min(attempts-1, 8))
	job.Facts.Notices = append(job.Facts.Notices, fmt.Sprintf("Retried after %s: %s", fault.Cause, fault.Message))
	c.saveJob(job)
	c.tx.Afterwards(func() {
		c.Metrics.Retried(fault.Cause)
		c.Log.Warn("job retried", "run", r.ID, "job", job.ID, "runner", l.RunnerName, "cause", fault.Cause, "reason", fault.Message)
	})
	return true, nil
}

// judge counts a failure against a runner. A network's failure may be anyone's, jobs that fail
// together are one incident, and one job that fails again may be at fault itself.
func (c *change) judge(l store.Lease, fault *result.Fault, unhealthy string) error {
	rows, err := store.Runners(c.ctx, c.tx, `id = $1`, l.RunnerID)
	if len(rows) == 0 {
		return err
	}
	row := rows[0]
	counted := func(s store.Strike) bool { return s.JobID == l.JobID || !s.At.Before(l.Started.Time) }
	switch {
	case fault == nil || fault.Cause == result.CauseCode:
		row.Strikes = nil
	case fault.Signature != "":
	case !slices.Contains([]result.Cause{result.CauseRunnerLost, result.CauseExecutor, result.CauseDiskFull, result.CauseAccelerator}, fault.Cause):
	case !slices.ContainsFunc(row.Strikes, counted):
		row.Strikes = append(row.Strikes[max(len(row.Strikes)-maxStrikes+1, 0):], store.Strike{
			At:      c.now,
			JobID:   l.JobID,
			Message: reasonOf(fault.Message),
		})
		if len(row.Strikes) == maxStrikes && c.Quarantine > 0 {
			row.QuarantinedUntil = c.after(c.Quarantine)
			row.Quarantine = fmt.Sprintf("%d jobs in a row failed for its sake, the last with %s: %s", maxStrikes, fault.Cause, reasonOf(fault.Message))
			c.tx.Afterwards(func() { c.Log.Warn("runner quarantined", "runner", row.Name, "reason", row.Quarantine) })
		}
	}
	if unhealthy != "" || len(row.Strikes)+len(rows[0].Strikes) > 0 {
		row.Unhealthy = cmp.Or(unhealthy, row.Unhealthy)
		row.Save(c.tx)
	}
	runner, _, err := c.load(row)
	c.ready.update(runner)
	return err
}
