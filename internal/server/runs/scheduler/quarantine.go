package scheduler

import (
	"baton/internal/engine/result"
	"baton/internal/server/runs/store"
	"fmt"
	"slices"
	"strings"
)

// maxStrikes is how many infrastructure failures in a row put a runner in quarantine.
const maxStrikes = 3

// judgeRunner counts the end of a try for or against its runner, and brings the roster up to date.
func (c *change) judgeRunner(l store.Lease, fault *result.Fault, unhealthy string) error {
	runner, err := store.RunnerByID(c.ctx, c.tx, l.RunnerID)
	if err != nil || runner == nil {
		return err
	}

	changed := false
	switch {
	case fault == nil || fault.Cause == result.CauseCode:
		changed = len(runner.Strikes) > 0
		runner.Strikes = nil
	case isStrike(runner.Strikes, l, fault):
		changed = true
		c.strike(runner, l, fault)
	}
	if unhealthy != "" {
		changed = true
		runner.Unhealthy = unhealthy
	}
	if changed {
		runner.Save(c.tx)
	}

	candidate, _, err := c.candidate(*runner)
	if err != nil {
		return err
	}
	c.s.ready.update(candidate)
	return nil
}

// isStrike reports whether a fault is new evidence against a runner.
func isStrike(earlier []store.Strike, l store.Lease, fault *result.Fault) bool {
	// A network's failure may be anyone's, and a job controls the text in its log.
	ofRunner := []result.Cause{result.CauseRunnerLost, result.CauseExecutor, result.CauseDiskFull, result.CauseAccelerator}
	if fault.Signature != "" || !slices.Contains(ofRunner, fault.Cause) || isOfTheJobsData(fault) {
		return false
	}
	return !slices.ContainsFunc(earlier, func(strike store.Strike) bool {
		sameJob := strike.JobID == l.JobID                // A job that fails again may be at fault itself.
		sameIncident := !strike.At.Before(l.Started.Time) // Jobs that fail together are one incident.
		return sameJob || sameIncident
	})
}

// isOfTheJobsData reports whether a runner has failed over what one job holds, as it would for any number of such jobs.
// Released runners say that only in their messages.
func isOfTheJobsData(fault *result.Fault) bool {
	phrases := []string{"cannot read the job", "its result is larger than", "internal error"}
	says := func(phrase string) bool { return strings.Contains(fault.Message, phrase) }
	return fault.Cause == result.CauseExecutor && slices.ContainsFunc(phrases, says)
}

// strike records a failure against a runner, and quarantines it if that makes enough in a row.
func (c *change) strike(runner *store.Runner, l store.Lease, fault *result.Fault) {
	message := reasonOf(fault.Message)
	runner.Strikes = append(runner.Strikes, store.Strike{At: c.now, JobID: l.JobID, Message: message})
	if len(runner.Strikes) < maxStrikes {
		return
	}
	runner.Strikes = runner.Strikes[len(runner.Strikes)-maxStrikes:]
	if c.s.limits.Quarantine <= 0 {
		return
	}
	runner.QuarantinedUntil = c.after(c.s.limits.Quarantine)
	const reason = "%d jobs in a row failed for its sake, the last with %s: %s"
	runner.Quarantine = fmt.Sprintf(reason, maxStrikes, fault.Cause, message)
	c.tx.Afterwards(func() { c.s.log.Warn("runner quarantined", "runner", runner.Name, "reason", runner.Quarantine) })
}
