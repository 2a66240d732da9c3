package retry_test

import (
	"baton/internal/engine/matching"
	"baton/internal/engine/policy"
	"baton/internal/engine/result"
	"baton/internal/engine/retry"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

const gibibyte = 1 << 30

// failure returns the first try of a job, which failed on runner 1 of a fleet of two with 16 GiB each.
func failure(fault result.Fault) retry.Failure {
	fault.Message = "it broke"
	offer := matching.Offer{Share: matching.Share{Slots: 1, Memory: 16 * gibibyte}}
	return retry.Failure{
		Outcome:  result.Job{Conclusion: result.Failure, Fault: &fault},
		Tries:    1,
		RunnerID: 1,
		Fleet:    []matching.Candidate{{ID: 1, Offer: offer}, {ID: 2, Offer: offer}},
	}
}

func TestOnlyWhatBatonObservedIsRetried(t *testing.T) {
	retried := map[result.Cause]bool{
		result.CauseRunnerLost:  true,
		result.CauseExecutor:    true,
		result.CauseNetwork:     true,
		result.CauseAccelerator: true,
		result.CauseDiskFull:    true,
	}
	decide := func(fault result.Fault) bool {
		return retry.Decide(failure(fault), policy.Rule{}, retry.DefaultLimits()).Retry
	}
	for _, cause := range result.Causes() {
		if got := decide(result.Fault{Cause: cause}); got != retried[cause] {
			t.Errorf("%s, as Baton observed it: retried is %v", cause, got)
		}
		if decide(result.Fault{Cause: cause, Signature: "from the log"}) {
			t.Errorf("%s was retried for text in the log", cause)
		}
		if !decide(result.Fault{Cause: cause, Signature: "from baton.yml", Retry: true}) {
			t.Errorf("%s was not retried, though its signature asks for that", cause)
		}
	}
}

func TestDecisions(t *testing.T) {
	const mayHaveDeployed = "it was not retried, since it may have begun to deploy; 'retry-deployments' in baton.yml allows that"
	again := func(cause result.Cause, delay time.Duration, demand matching.Demand) retry.Decision {
		return retry.Decision{Retry: true, Delay: delay, Demand: demand, Notice: "Retried after " + string(cause) + ": it broke"}
	}
	elsewhere := matching.Demand{Avoid: []int64{1}}

	for name, test := range map[string]struct {
		cause  result.Cause
		change func(*retry.Failure)
		rule   policy.Rule
		want   retry.Decision
	}{
		"a lost runner is avoided": {
			cause: result.CauseRunnerLost,
			want:  again(result.CauseRunnerLost, 5*time.Second, elsewhere),
		},
		"the delay doubles": {
			cause:  result.CauseNetwork,
			change: func(f *retry.Failure) { f.Tries = 2 },
			want:   again(result.CauseNetwork, 10*time.Second, elsewhere),
		},
		"a policy cannot raise the limit": {
			cause:  result.CauseNetwork,
			change: func(f *retry.Failure) { f.Tries = 3 },
			rule:   policy.Rule{Retries: new(9)},
			want:   retry.Decision{Objection: "it was tried 3 times"},
		},
		"a policy can turn retries off": {
			cause: result.CauseExecutor,
			rule:  policy.Rule{Retries: new(0)},
			want:  retry.Decision{Objection: "retries are off for this job"},
		},
		"a memory kill gets the retry-memory": {
			cause: result.CauseOutOfMemory,
			rule:  policy.Rule{RetryMemory: 8 * gibibyte},
			want:  again(result.CauseOutOfMemory, 5*time.Second, matching.Demand{Memory: 8 * gibibyte, Uncapped: true}),
		},
		"the retry-memory is given once": {
			cause:  result.CauseOutOfMemory,
			change: func(f *retry.Failure) { f.Memory = 8 * gibibyte },
			rule:   policy.Rule{RetryMemory: 8 * gibibyte},
		},
		"no runner is large enough": {
			cause: result.CauseOutOfMemory,
			rule:  policy.Rule{RetryMemory: 64 * gibibyte},
			want:  retry.Decision{Objection: "no runner can give it its retry-memory"},
		},
		"a full disk is excluded": {
			cause: result.CauseDiskFull,
			want:  again(result.CauseDiskFull, 5*time.Second, matching.Demand{Exclude: []int64{1}}),
		},
		"a full disk on the only runner": {
			cause:  result.CauseDiskFull,
			change: func(f *retry.Failure) { f.Fleet = f.Fleet[:1] },
			want:   retry.Decision{Objection: "there is no other runner to try it on"},
		},
		"a deployment that never began": {
			cause:  result.CauseExecutor,
			change: func(f *retry.Failure) { f.Deploys = true },
			want:   again(result.CauseExecutor, 5*time.Second, elsewhere),
		},
		"a deployment that began": {
			cause: result.CauseExecutor,
			change: func(f *retry.Failure) {
				f.Deploys = true
				f.Outcome.Steps = []result.Step{{Started: time.Unix(1, 0)}}
			},
			want: retry.Decision{Objection: mayHaveDeployed},
		},
		"a deployment whose runner was lost": {
			cause:  result.CauseRunnerLost,
			change: func(f *retry.Failure) { f.Deploys = true },
			want:   retry.Decision{Objection: mayHaveDeployed},
		},
		"a deployment that may be repeated": {
			cause:  result.CauseRunnerLost,
			change: func(f *retry.Failure) { f.Deploys = true },
			rule:   policy.Rule{RetryDeployments: new(true)},
			want:   again(result.CauseRunnerLost, 5*time.Second, elsewhere),
		},
	} {
		t.Run(name, func(t *testing.T) {
			given := failure(result.Fault{Cause: test.cause})
			if test.change != nil {
				test.change(&given)
			}
			if diff := cmp.Diff(test.want, retry.Decide(given, test.rule, retry.DefaultLimits())); diff != "" {
				t.Errorf("-want +got:\n%s", diff)
			}
		})
	}
}
