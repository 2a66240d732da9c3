package coordinator_test

import (
	"baton/internal/engine/drive"
	"baton/internal/engine/plan"
	"baton/internal/engine/policy"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"baton/internal/local/coordinator"
	"baton/internal/runner"
	"baton/internal/workflow"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

type unobserved struct{}

func (unobserved) LogGrew(string, string)      {}
func (unobserved) JobEnded(string, report.Job) {}

// start queues the jobs of a workflow under a policy, on a machine that gives a job at most 8 GiB.
func start(t *testing.T, jobs, rules string) *coordinator.Coordinator {
	t.Helper()
	parsed, err := workflow.Loader{Limits: workflow.DefaultLimits()}.Load(".github/workflows/w.yml", "on: push\njobs: "+jobs)
	if err != nil {
		t.Fatal(err)
	}
	planner, err := plan.New(parsed, plan.Request{})
	if err != nil {
		t.Fatal(err)
	}
	config := coordinator.Config{
		Planners:  []*plan.Planner{planner},
		JobMemory: 8 << 30,
		LogDir:    t.TempDir(),
		Observer:  unobserved{},
	}
	config.Policy, err = policy.Parse(policy.File, rules)
	if err != nil {
		t.Fatal(err)
	}
	return coordinator.New(config)
}

func failed(cause result.Cause) result.Job {
	return result.Job{Conclusion: result.Failure, Fault: &result.Fault{Cause: cause, Message: "it broke"}}
}

func TestRetriesFollowThePolicy(t *testing.T) {
	for name, test := range map[string]struct {
		rules string
		cause result.Cause
		// memory has the limit of each try, in GiB.
		memory []int64
		waited time.Duration
		advice string
	}{
		"none without a policy": {
			cause:  result.CauseExecutor,
			memory: []int64{0},
		},
		"as many as it names": {
			rules:  "defaults: {retries: 3}",
			cause:  result.CauseNetwork,
			memory: []int64{0, 0, 0, 0},
			waited: (5 + 10 + 20) * time.Second,
			advice: "it was tried 4 times",
		},
		"never for the code": {
			rules:  "defaults: {retries: 3}",
			cause:  result.CauseCode,
			memory: []int64{0},
		},
		"once with the retry-memory": {
			rules:  "defaults: {memory: 1G, retry-memory: 4G}",
			cause:  result.CauseOutOfMemory,
			memory: []int64{1, 4},
			waited: 5 * time.Second,
		},
		"retry-memory is for memory kills only": {
			rules:  "defaults: {memory: 1G, retry-memory: 4G}",
			cause:  result.CauseExecutor,
			memory: []int64{1},
		},
		"not past the machine's limit": {
			rules:  "defaults: {memory: 1G, retry-memory: 16G}",
			cause:  result.CauseOutOfMemory,
			memory: []int64{1},
			advice: "no runner can give it its retry-memory",
		},
		"not on the same full disk": {
			rules:  "defaults: {retries: 1}",
			cause:  result.CauseDiskFull,
			memory: []int64{0},
			advice: "there is no other runner to try it on",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := start(t, "{a: {runs-on: x}}", test.rules)
				began := time.Now()
				var memory []int64
				c.Serve(1, func(lease runner.Lease) result.Job {
					memory = append(memory, lease.Resources().Memory>>30)
					return failed(test.cause)
				})

				if !slices.Equal(memory, test.memory) || time.Since(began) != test.waited {
					t.Errorf("the tries had %v GiB over %v, want %v over %v", memory, time.Since(began), test.memory, test.waited)
				}
				job := c.Jobs()[0]
				if job.Tries != len(memory) || len(job.Notices) != len(memory)-1 || job.Fault.Advice != test.advice {
					t.Errorf("got %d tries, the notices %q and the advice %q", job.Tries, job.Notices, job.Fault.Advice)
				}
			})
		})
	}
}

func TestARetryFreesItsSlotAndEveryTryKeepsItsLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := start(t, "{a: {runs-on: x}, b: {runs-on: x}, after: {needs: a, runs-on: x}}", "jobs: {a: {retries: 1}}")
		var order []string
		c.Serve(1, func(lease runner.Lease) result.Job {
			order = append(order, lease.Spec().Job.ID)
			lease.Log(0, []byte(strings.Join(order, " ")+"\n"))
			if len(order) == 1 {
				return failed(result.CauseExecutor)
			}
			return result.Job{Conclusion: result.Success}
		})

		if got := strings.Join(order, " "); got != "a b a after" || c.Conclusion() != result.Success {
			t.Fatalf("ran %q, and ended as %s", got, c.Conclusion())
		}
		history := c.Jobs()[0].History
		for i, want := range []string{"will be retried in 5s", "a b a\n"} {
			log, err := os.ReadFile(history[i].Log)
			if err != nil || !strings.Contains(string(log), want) {
				t.Errorf("the log of try %d lacks %q: %q, %v", i+1, want, log, err)
			}
		}
	})
}

func TestCancellingEndsThePauseBeforeARetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := start(t, "{a: {runs-on: x}}", "defaults: {retries: 1}")
		time.AfterFunc(time.Second, func() {
			if reason := c.Jobs()[0].Reason; reason != drive.AwaitingRetry {
				t.Errorf("between its tries the job says %q", reason)
			}
			c.Cancel("by a test")
		})
		began := time.Now()
		c.Serve(1, func(runner.Lease) result.Job { return failed(result.CauseExecutor) })

		job := c.Jobs()[0]
		if job.Conclusion != result.Cancelled || job.Tries != 1 || time.Since(began) != time.Second {
			t.Errorf("the job is %s after %d tries and %v", job.Conclusion, job.Tries, time.Since(began))
		}
		if len(job.History) != 1 || job.History[0].Fault.Cause != result.CauseExecutor {
			t.Errorf("the try that failed is lost: %+v", job.History)
		}
	})
}
