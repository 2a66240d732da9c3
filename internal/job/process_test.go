//go:build unix

package job_test

import (
	"baton/internal/engine/plan"
	"baton/internal/engine/result"
	"baton/internal/job"
	"baton/internal/sandbox/host"
	"baton/internal/testenv"
	"baton/internal/workflow"
	"baton/internal/workflow/expr"
	"context"
	"io"
	"os"
	"strings"
	"sync"
	"testing"
	"time"
)

// transcript cancels the job when a step says "ready".
type transcript struct {
	mu     sync.Mutex
	text   strings.Builder
	cancel context.CancelCauseFunc
}

func (*transcript) Step(result.Step) {}

func (t *transcript) Replay(io.Writer) {}

func (t *transcript) Log(_ int, lines []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text.Write(lines)
	if string(lines) == "ready\n" {
		t.cancel(plan.CancelFault("by the test"))
	}
}

func run(t *testing.T, steps string, cancelTimeout float64) (result.Job, string) {
	t.Helper()
	loader := workflow.Loader{Limits: workflow.DefaultLimits()}
	w, err := loader.Load("w.yml", "on: push\njobs:\n a:\n  runs-on: x\n  steps:"+steps)
	if err != nil {
		t.Fatal(err)
	}
	spec := &job.Spec{
		Workflow: w,
		Job:      w.Jobs[0],
		Leg:      plan.Leg{TimeoutMinutes: 2, CancelTimeoutMinutes: cancelTimeout},
		Contexts: expr.NewObject().Set("github", expr.NewObject().SetString("repository", "a/b").Value()),
	}
	e := &host.Executor{WorkDir: t.TempDir(), Environ: os.Environ()}
	cancelled, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	log := &transcript{cancel: cancel}
	patience := job.Patience{AfterInterrupt: time.Second, AfterTerminate: time.Second, ForOutput: 50 * time.Millisecond}
	outcome := job.Run(t.Context(), cancelled, spec, job.Machine{Executor: e, Patience: patience}, log)
	if err := e.Close(); err != nil {
		t.Error(err)
	}
	return outcome, log.text.String()
}

func TestAStubbornStepGetsEachSignalInTurn(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	outcome, log := run(t, `
  - name: stubborn
    shell: bash {0}
    run: trap 'echo INT' INT; trap 'echo TERM' TERM; echo ready; while :; do sleep 0.05; done 2>/dev/null`, 1)
	const killed = 137
	gotBothSignals := strings.Contains(log, "ready\nINT\nTERM\n")
	if !gotBothSignals || *outcome.Steps[0].ExitCode != killed || outcome.Conclusion != result.Cancelled {
		t.Errorf("%+v\n%s", outcome, log)
	}
}

func TestAnAlwaysStepSurvivesCancellationUntilTheDeadline(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	outcome, log := run(t, `
  - {name: survivor, if: always(), run: "echo ready; sleep 0.1; echo survived; sleep 600"}
  - {name: too late, if: always(), run: "true"}`, 0.03)
	if !strings.Contains(log, "survived\n") || len(outcome.Steps) != 1 || outcome.Fault.Cause != result.CauseCancelled {
		t.Errorf("%+v\n%s", outcome, log)
	}
}

func TestAChildThatHoldsTheOutputNeitherBlocksTheJobNorGoesUnheard(t *testing.T) {
	t.Parallel()
	outcome, log := run(t, `
  - {name: server, run: "(until test -e go; do sleep 0.02; done; echo late line; touch said; sleep 600) &"}
  - {name: client, run: "touch go; until test -e said; do sleep 0.02; done"}`, 1)
	if !strings.Contains(log, "late line\n") || outcome.Conclusion != result.Success {
		t.Errorf("%+v\n%s", outcome, log)
	}
}
