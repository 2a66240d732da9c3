// Package retry decides whether a job that has failed gets another try. The rule is the table in docs/causes.md.
package retry

import (
	"baton/internal/engine/matching"
	"baton/internal/engine/policy"
	"baton/internal/engine/result"
	"fmt"
	"slices"
	"time"
)

// maxDoublings bounds how often the delay doubles.
const maxDoublings = 8

// Limits bound the retries of every job.
type Limits struct {
	// Max is how many retries a job may have. A repository's policy can only lower it.
	Max int
	// Delay is the pause before a job's first retry. Each later one is twice as long.
	Delay time.Duration
}

// LongestDelay returns the most that the pause before a retry can grow to.
func (l Limits) LongestDelay() time.Duration { return l.Delay << maxDoublings }

// DefaultLimits returns the documented defaults.
func DefaultLimits() Limits { return Limits{Max: 2, Delay: 5 * time.Second} }

// Failure is a try that did not succeed, and that nobody had asked to stop.
type Failure struct {
	// Outcome must have a Fault.
	Outcome result.Job
	// Tries counts those that the job has had, this one included.
	Tries int
	// Deploys says that the job has an environment.
	Deploys bool
	// Demand is what the job asked for, RunnerID is where it ran, and Memory is the limit that it had there.
	Demand   matching.Demand
	RunnerID int64
	Memory   int64
	// Fleet is every runner that there is. It may be left out unless NeedsFleet reports true.
	Fleet []matching.Candidate
}

// Decision says what becomes of a job after a Failure.
type Decision struct {
	Retry bool
	// Delay, Demand and Notice belong to a retry. The notice tells users of it.
	Delay  time.Duration
	Demand matching.Demand
	Notice string
	// Objection says why there is no retry for a cause that could have had one.
	Objection string
}

// Advise adds the objection, if there is one, to the advice of the job's fault.
func (d Decision) Advise(fault *result.Fault) {
	switch {
	case d.Objection == "":
	case fault.Advice == "":
		fault.Advice = d.Objection
	default:
		fault.Advice += "; " + d.Objection
	}
}

// Cause returns what a fault counts as for retries.
// A job controls its own log, so a cause that was read from text counts only if the repository's policy says so.
func Cause(fault *result.Fault) result.Cause {
	switch {
	case fault.Signature == "":
		return fault.Cause
	case fault.Retry:
		return result.CauseExecutor
	default:
		return result.CauseCode
	}
}

// NeedsFleet reports whether the decision on a fault depends on which runners there are.
func NeedsFleet(fault *result.Fault) bool {
	cause := Cause(fault)
	return cause == result.CauseOutOfMemory || cause == result.CauseDiskFull
}

// Decide applies the rule to a failure, given what the repository's policy says of the job.
func Decide(failure Failure, rule policy.Rule, limits Limits) Decision {
	decision := byCause(failure, rule)
	if !decision.Retry {
		return decision
	}
	if objection := objectionTo(failure, rule, limits); objection != "" {
		return Decision{Objection: objection}
	}

	fault := failure.Outcome.Fault
	decision.Delay = limits.Delay << min(failure.Tries-1, maxDoublings)
	decision.Notice = fmt.Sprintf("Retried after %s: %s", fault.Cause, fault.Message)
	return decision
}

// byCause decides whether another try could go better, and what it must ask for to that end.
func byCause(failure Failure, rule policy.Rule) Decision {
	demand := failure.Demand
	switch Cause(failure.Outcome.Fault) {
	case result.CauseRunnerLost, result.CauseExecutor, result.CauseNetwork, result.CauseAccelerator:
		demand.Avoid = append(slices.Clip(demand.Avoid), failure.RunnerID)

	case result.CauseOutOfMemory:
		if rule.RetryMemory <= failure.Memory {
			return Decision{}
		}
		demand.Memory = rule.RetryMemory
		demand.Uncapped = true
		if !slices.ContainsFunc(failure.Fleet, demand.Suits) {
			return Decision{Objection: "no runner can give it its retry-memory"}
		}

	case result.CauseDiskFull:
		demand.Exclude = append(slices.Clip(demand.Exclude), failure.RunnerID)
		if !slices.ContainsFunc(failure.Fleet, demand.Suits) {
			return Decision{Objection: "there is no other runner to try it on"}
		}

	default:
		return Decision{}
	}
	return Decision{Retry: true, Demand: demand}
}

// objectionTo returns why a job may not be retried, whatever its cause, or "".
func objectionTo(failure Failure, rule policy.Rule, limits Limits) string {
	allowed := limits.Max
	if rule.Retries != nil {
		allowed = min(*rule.Retries, limits.Max)
	}
	mayDeployTwice := rule.RetryDeployments != nil && *rule.RetryDeployments

	switch {
	case failure.Deploys && mayHaveBegun(failure.Outcome) && !mayDeployTwice:
		return "it was not retried, since it may have begun to deploy; 'retry-deployments' in baton.yml allows that"
	case allowed == 0:
		return "retries are off for this job"
	case failure.Tries > allowed:
		return fmt.Sprintf("it was tried %d times", failure.Tries)
	default:
		return ""
	}
}

// mayHaveBegun reports whether a step may have started. A runner that was lost may have started one without saying so.
func mayHaveBegun(outcome result.Job) bool {
	started := func(step result.Step) bool { return !step.Started.IsZero() }
	return outcome.Fault.Cause == result.CauseRunnerLost || slices.ContainsFunc(outcome.Steps, started)
}
