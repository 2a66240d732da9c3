//go:build linux

package trouble_test

import (
	"baton/internal/engine/result"
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// runnerProcesses is all that a runner of these tests can have. Each of its two slots then gets 100.
const runnerProcesses = 400

// sleepers is a job that starts a fixed number of processes, which leave its session and shed its variables.
const sleepers = `
on: workflow_dispatch
jobs:
  many:
    runs-on: x
    steps:
      - run: for i in $(seq %d); do setsid env -i sleep 600 & done; wait
      - {if: always(), run: 'echo "cleaned $(echo up)"'}
`

// startNeighbour starts a job on the runner with the label x. It forks all the time, until the result is called.
func startNeighbour(c *cluster.Cluster) (mustPass func()) {
	c.Helper()
	const workflow = `
on: workflow_dispatch
jobs: {a: {runs-on: x, steps: [run: 'echo waiting; until [ -e "$ROOT/go" ]; do sleep 0.05; done']}}`
	id := c.Add("calm/neighbour", workflow, nil).Dispatch()
	c.Logged(id, "waiting")
	return func() {
		c.Helper()
		c.Touch("go")
		if tries := c.Succeeds(id).Jobs[0].Tries; tries != 1 {
			c.Errorf("the neighbour took %d tries", tries)
		}
	}
}

// failsOnce waits for a run whose one job must fail at its first try, and say why once. It returns the job's log.
func failsOnce(c *cluster.Cluster, id int64, why string) string {
	c.Helper()
	run := c.Ended(id)
	log := c.LogOf(run.Jobs[0], 0)
	found := run.Findings
	isNamed := len(found) == 1 && found[0].Cause == result.CauseCode && strings.Contains(found[0].Summary, why)
	if !isNamed || run.Jobs[0].Tries != 1 || strings.Count(log, why) != 1 {
		c.Fatalf("want %q once, in one try:\n%s\n%s", why, c.Do("runs", "view", fmt.Sprint(id)), log)
	}
	return log
}

func TestAJobWithTooManyProcessesFailsAlone(t *testing.T) {
	// A runner in a container finds the control groups read-only.
	const readOnlyGroups = `#!/bin/sh
exec unshare --mount sh -ec 'for m in $(findmnt -rno TARGET -t cgroup,cgroup2); do mount -o remount,bind,ro "$m"; done
exec baton "$@"' sh "$@"`
	for name, tc := range map[string]struct {
		launcher string
		sleepers int
	}{
		"with a control group":    {launcher: "#!/bin/sh\nexec baton \"$@\"", sleepers: runnerProcesses + 50},
		"without a control group": {launcher: readOnlyGroups, sleepers: 150},
	} {
		t.Run(name, func(t *testing.T) {
			c, bystander := serve(t)
			launched := c.As(c.Token)
			launched.Baton = writeProgram(c, "launcher", tc.launcher)
			launched.UseRunnerToken(c.RunnerToken())
			runner, group := launched.RunnerWithin(runnerProcesses, "shared", "--slots", "2")
			neighbourPasses := startNeighbour(c)

			id := c.Add("wild/forks", fmt.Sprintf(sleepers, tc.sleepers), nil).Dispatch()
			bystander.Passes()
			log := failsOnce(c, id, "reached its limit of 100 processes and threads")
			if !strings.Contains(log, "--processes") || !strings.Contains(log, "\ncleaned up\n") {
				t.Errorf("the log lacks the way out, or the clean-up step:\n%s", log)
			}
			neighbourPasses()
			c.Until("the sleepers are gone", func() bool { return group.Processes().Current < 90 })
			runner.Await(fmt.Sprintf(`msg="job ended".* run=%d repository=wild/forks`, id))
		})
	}
}

func TestAJobThatReachesItsLimitAfterItsLastStepFails(t *testing.T) {
	c, _ := serve(t)
	c.RunnerWithin(runnerProcesses, "shared", "--processes", "40")
	const workflow = `
on: workflow_dispatch
jobs: {a: {runs-on: x, steps: [run: '(sleep 0.3; for i in $(seq 60); do sleep 600 & done) &']}}`
	failsOnce(c, c.Add("wild/late", workflow, nil).Dispatch(), "reached its limit of 40 processes")
}

func TestContainersHaveTheLimitOnProcesses(t *testing.T) {
	image := testenv.Image(t)
	c, bystander := serve(t)
	c.RunnerWithin(runnerProcesses, "shared", "--processes", "64")
	workflow := fmt.Sprintf(`
on: workflow_dispatch
jobs:
  many:
    runs-on: x
    container: %[1]s
    services:
      web:
        image: %[1]s
        entrypoint: sh
        command: -c "cat /sys/fs/cgroup/pids.max /sys/fs/cgroup/pids/pids.max >/tmp/limit; busybox httpd -f -h /tmp"
    steps:
      - run: echo "service $(curl -sf --retry 20 --retry-all-errors --retry-delay 1 web/limit)"
      - run: for i in $(seq 100); do sleep 600 & done; wait
      - {if: always(), run: 'echo "cleaned $(echo up)"'}
`, image)
	id := c.Add("wild/forks", workflow, nil).Dispatch()
	bystander.Passes()
	log := failsOnce(c, id, "reached its limit of 64 processes")
	if !strings.Contains(log, "\nservice 64\n") || !strings.Contains(log, "\ncleaned up\n") {
		t.Errorf("the service has no limit, or the clean-up step did not run:\n%s", log)
	}
}

func TestAJobCannotFillItsRunnersMemoryOrItsResult(t *testing.T) {
	c, bystander := serve(t)
	c.Runner("shared", "--slots", "2")
	neighbourPasses := startNeighbour(c)
	const workflow = `
on: {workflow_dispatch: {inputs: {script: {}}}}
jobs: {a: {runs-on: x, steps: [{name: talk, run: '${{ inputs.script }}'}]}}`
	r := c.Add("wild/talker", workflow, nil)

	log := failsOnce(c, r.Dispatch(`script=for i in $(seq 11000); do echo "::add-mask::hidden-$i-x"; done; echo "hidden-$i-x"`),
		"masks more than its limit")
	if strings.Contains(log, "hidden-11000-x") {
		t.Error("a value that could not be masked is in the log")
	}
	failsOnce(c, r.Dispatch(`script=seq -f 'a%.0f=' 1000000 >>"$GITHUB_OUTPUT"`), "a job may set 100000 variables")
	// The titles add up to more than a message to the server may have.
	const titles = `script=t=$(printf %900000s | tr ' ' '<'); for i in $(seq 8); do echo "::notice title=$t::x"; done`
	c.Succeeds(r.Dispatch(titles))
	bystander.Passes()
	neighbourPasses()
}

func TestACrashEndsWithSIGABRTAndLeavesNoCore(t *testing.T) {
	c, bystander := serve(t)
	launched := c.As(c.RunnerToken())
	launched.Baton = writeProgram(c, "launcher", "#!/bin/sh\nulimit -c \"$(ulimit -Hc)\"\nexec baton \"$@\" 2>\"$ROOT/$1.log\"")
	job := "on: push\njobs: {a: {runs-on: x, steps: [run: 'echo started >\"$ROOT/started\"; exec sleep 60']}}"
	testenv.WriteFiles(t, filepath.Join(c.Root, "local"), testenv.WorkflowFiles("ci", job))

	for _, tc := range []struct {
		args           []string
		file, whenSays string
	}{
		{args: []string{"runner", "--name", "doomed", "--labels", "none"}, file: "runner.log", whenSays: "ready for jobs"},
		{args: []string{"run", "-C", "local"}, file: "started", whenSays: "started"},
	} {
		d := launched.Start(tc.args[0], nil, tc.args...)
		c.Until("it has started", func() bool { return strings.Contains(c.Read(tc.file), tc.whenSays) })
		d.Signal(syscall.SIGSEGV)
		d.Exit()
		status, _ := d.ProcessState.Sys().(syscall.WaitStatus)
		hasStack := strings.Contains(c.Read(tc.args[0]+".log"), "\ngoroutine ")
		if status.Signal() != syscall.SIGABRT || status.CoreDump() || !hasStack {
			t.Errorf("baton %s ended with %v, or printed no stack", tc.args[0], d.ProcessState)
		}
	}
	// The next local run clears up after the one that crashed.
	job = strings.Replace(job, "sleep 60", "true", 1)
	testenv.WriteFiles(t, filepath.Join(c.Root, "local"), testenv.WorkflowFiles("ci", job))
	c.Do("run", "-C", "local")
	bystander.Passes()
}

// writeProgram makes an executable file in the cluster's folder, and returns its path.
func writeProgram(c *cluster.Cluster, name, text string) string {
	c.Helper()
	path := filepath.Join(c.Root, name)
	// A process that is forked while the file is open would keep it from being run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := os.WriteFile(path, []byte(text), 0o755); err != nil {
		c.Fatal(err)
	}
	return path
}

func TestJobsThatFillThePoolTogetherLeaveRoomForOneWithinItsShare(t *testing.T) {
	c, _ := serve(t)
	c.RunnerWithin(runnerProcesses, "shared", "--slots", "8") // The pool has 200, a job's limit is 66, and its share 25.
	neighbourPasses := startNeighbour(c)
	const workflow = `
on: workflow_dispatch
jobs:
  a:
    runs-on: x
    strategy: {matrix: {n: [1, 2, 3, 4]}}
    steps: [run: 'for i in $(seq 60); do sleep 600 & done; wait']`
	run := c.Ended(c.Add("wild/many", workflow, nil).Dispatch())
	if !strings.Contains(run.Findings[0].Summary, "reached its limit of 25 processes") {
		t.Errorf("the findings are %+v", run.Findings)
	}
	neighbourPasses()
}

func TestAJobCannotUseUpItsRunnersFileDescriptors(t *testing.T) {
	c, bystander := serve(t)
	c.RunnerToken()
	launched := c.As(c.Token)
	launched.Baton = writeProgram(c, "launcher", "#!/bin/sh\nulimit -n 128\nexec baton \"$@\"")
	launched.Runner("shared", "--slots", "2")
	const hoards = `
on: workflow_dispatch
permissions: {id-token: write}
jobs:
  a:
    runs-on: x
    steps:
      - run: |
          port=$(echo "$ACTIONS_ID_TOKEN_REQUEST_URL" | sed -E 's|http://127.0.0.1:([0-9]+).*|\1|')
          for round in 1 2 3; do
            (for i in $(seq 80); do exec {fd}<>"/dev/tcp/127.0.0.1/$port"; done; touch "$round"; exec sleep 600) &
            until [ -e "$round" ]; do sleep 0.05; done
          done
          echo hoarding; until [ -e "$ROOT/go" ]; do sleep 0.05; done`
	hoarder := c.Add("wild/hoarder", hoards, nil).Dispatch()
	c.Logged(hoarder, "hoarding")
	neighbour := c.Succeeds(c.Add("calm/neighbour", checksOut, map[string]string{"word": "one"}).Dispatch())
	if tries := neighbour.Jobs[0].Tries; tries != 1 {
		t.Errorf("the neighbour took %d tries", tries)
	}
	bystander.Passes()
	c.Touch("go")
	c.Succeeds(hoarder)
}
