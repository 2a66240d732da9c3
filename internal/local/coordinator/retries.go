package coordinator

import (
	"baton/internal/engine/matching"
	"baton/internal/engine/policy"
	"baton/internal/engine/result"
	"baton/internal/engine/retry"
	"time"
)

// retryLimits returns the limits for a fault of a job, and false if the policy does not ask for retries of it.
// Somebody is watching a local run, so Baton retries only where baton.yml says so. No administrator caps the number.
func retryLimits(rule policy.Rule, fault *result.Fault) (retry.Limits, bool) {
	limits := retry.DefaultLimits()
	if rule.Retries != nil {
		limits.Max = *rule.Retries
		return limits, true
	}
	return limits, rule.RetryMemory > 0 && retry.Cause(fault) == result.CauseOutOfMemory
}

// decideRetry applies the server's rule to a job's last try, with this machine as the whole fleet.
func (c *Coordinator) decideRetry(queued *queuedJob, outcome result.Job) retry.Decision {
	if outcome.Fault == nil || c.isStopping(queued) {
		return retry.Decision{}
	}
	limits, wanted := retryLimits(queued.rule, outcome.Fault)
	if !wanted {
		return retry.Decision{}
	}

	machine := matching.Candidate{
		ID:    1,
		Offer: matching.Offer{Share: matching.Share{Slots: 1}, JobMemory: c.config.JobMemory},
	}
	demand := matching.Demand{Memory: queued.resources.Memory}
	failure := retry.Failure{
		Outcome:  outcome,
		Tries:    len(queued.tries),
		Deploys:  queued.spec.Leg.Environment != "",
		Demand:   demand,
		RunnerID: machine.ID,
		Memory:   demand.ShareOf(machine.Offer).Memory,
		Fleet:    []matching.Candidate{machine},
	}
	return retry.Decide(failure, queued.rule, limits)
}

func (c *Coordinator) isStopping(queued *queuedJob) bool {
	return queued.cancelled.Err() != nil || c.halted != ""
}

// delay queues a job again after the pause that a decision asks for. The job holds no slot meanwhile.
func (c *Coordinator) delay(queued *queuedJob, decision retry.Decision) {
	queued.state = delayed
	queued.resources.Memory = decision.Demand.Memory
	queued.notices = append(queued.notices, decision.Notice)
	queued.retryTimer = time.AfterFunc(decision.Delay, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if queued.state == delayed {
			c.enqueue(queued)
			c.changed.Broadcast()
		}
	})
}
