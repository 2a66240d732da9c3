//go:build unix

package job

import (
	"baton/internal/engine/result"
	"baton/internal/testenv/expect"
	"baton/internal/workflow"
	"context"
	"strings"
	"testing"
)

// buggyActions stands for a bug that one job's input sets off.
type buggyActions struct{}

func (buggyActions) Fetch(context.Context, workflow.Reference) (Fetched, error) {
	panic("a bug") //nolint:forbidigo // The test is about a panic.
}

func TestWhatAJobMayNotDoFailsOnlyThatJob(t *testing.T) {
	const addMatchers = `run: |
          for i in $(seq 101); do
            echo '{"problemMatcher": [{"owner": "o'$i'", "pattern": [{"regexp": "^(x)$", "message": 1}]}]}' >$i.json
            echo ::add-matcher::$i.json
          done`
	for step, want := range map[string]string{
		"uses: a/b@v1":                          "internal error: a bug",
		addMatchers:                             "a job may have 100 problem matchers",
		`run: seq -f /%.0f 10001 >$GITHUB_PATH`: "a job may add 10000 folders",
		`run: seq -f ::set-output\ name=a::%.0f 100001`:                       "a job may set 100000 variables",
		`run: for i in 1 2 3 4 5; do printf ::add-mask::$i%0900000d\\n; done`: "masks more than its limit",
	} {
		b := newBench(t)
		var outcome result.Job
		b.withMachine(func(machine Machine) {
			machine.Actions = buggyActions{}
			spec := b.spec("on: push\njobs:\n  a:\n    runs-on: x\n    steps:\n      - " + step)
			outcome = Run(t.Context(), t.Context(), spec, machine, b)
		})
		if outcome.Conclusion != result.Failure || !strings.Contains(outcome.Fault.Message, want) {
			t.Errorf("%s\nended with %+v, want %q", step, outcome.Fault, want)
		}
	}
}

func TestALongJobCanMaskTheTokensThatItRefreshes(t *testing.T) {
	const workflow = `
on: push
jobs:
  a:
    runs-on: x
    steps:
      - run: |
          head -c 450000 /dev/urandom | base64 | tr -d '\n' | fold -w 2000 >tokens
          sed s/^/::add-mask::/ tokens; echo
          echo "last $(tail -n 1 tokens) $(tail -n 1 tokens | base64 | tr -d '\n')"`
	b := newBench(t)
	var outcome result.Job
	b.withMachine(func(machine Machine) { outcome = Run(t.Context(), t.Context(), b.spec(workflow), machine, b) })
	expect.Equal(t, result.Success, outcome.Conclusion)
	expect.Text(t, b.takeLog(), "last *** ***")
	expect.Text(t, strings.Join(outcome.Notices, "\n"), "masks more than 256 KiB")
}
