//go:build linux

package recovery_test

import (
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/laptop"
	"baton/internal/testenv/sample"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// stallsOnFirst leaves a child that writes for as long as it runs, and the step's own id, on the runner called first.
const stallsOnFirst = `echo "on $RUNNER_NAME"
if [ "$RUNNER_NAME" = first ]; then
  setsid sh -c 'echo $$ > "$ROOT/child"; while :; do echo first >> "$ROOT/writes"; echo late; sleep 0.02; done' &
  echo $$ > "$ROOT/step"; sleep 600
fi
echo second >> "$ROOT/writes"`

// stalledRun has a job that stalls on the runner called first, and a second runner that is idle.
func stalledRun(t *testing.T, flags ...string) (c *cluster.Cluster, first *cluster.Daemon, id int64) {
	t.Helper()
	c = cluster.Parallel(t, flags...)
	first = c.Runner("first")
	id = c.Add("acme/models", sample.OneJob(stallsOnFirst), nil).Dispatch()
	c.Logged(id, "late")
	c.Runner("second")
	return c, first, id
}

func expectNoOverlap(t *testing.T, c *cluster.Cluster) {
	t.Helper()
	c.Until("the first try's processes are gone", func() bool {
		return !testenv.Alive(c.Read("child")) && !testenv.Alive(c.Read("step"))
	})
	if writes := c.Read("writes"); !strings.HasSuffix(writes, "first\nsecond\n") {
		t.Errorf("the first try ran beside or after the second:\n%s", writes[max(len(writes)-100, 0):])
	}
}

func TestAKilledRunnersJobIsFinishedByAnother(t *testing.T) {
	testenv.Slow(t)
	c, first, id := stalledRun(t, cluster.ShortLease)
	first.Kill()
	run := c.Succeeds(id)
	job := run.Jobs[0]
	expectNoOverlap(t, c)
	expect.Equal(t, "Retried after runner-lost: The runner 'first' was not heard from for 4s", run.Notices[0].Summary)
	expect.Equal(t, 2, job.Tries)
	expect.Equal(t, "first", job.History[0].Runner)
	expect.Equal(t, "work", job.History[0].Fault.Step)
	expect.Equal(t, "second", job.History[1].Runner)
	if last := job.History[0].Readings; last.MemoryAvailable == 0 || last.DiskFree == 0 {
		t.Errorf("readings: %+v", last)
	}
	expect.Text(t, c.LogOf(job, 1), "\non first\n", "##[error]The runner 'first' was not heard from for 4s. Its last readings: ")
	expect.Text(t, c.Do("runners"), "first   offline")
	expect.Text(t, c.Get("/metrics").Body, `baton_job_retries_total{cause="runner-lost"} 1`)
}

func TestAFrozenRunnersLateWritesChangeNothing(t *testing.T) {
	testenv.Slow(t)
	c, first, id := stalledRun(t, cluster.ShortLease)
	first.Signal(syscall.SIGSTOP)
	c.Succeeds(id)
	before := c.Do("runs", "view", "1", "--format", "json") + c.Do("logs", "1")
	first.Signal(syscall.SIGCONT)
	first.Await("job given up")
	expectNoOverlap(t, c)
	expect.Equal(t, before, c.Do("runs", "view", "1", "--format", "json")+c.Do("logs", "1"))
	c.Until("it is back", func() bool { return strings.Contains(c.Do("runners"), "first   idle") })
}

func TestARestartedRunnerGivesItsJobUpAtOnce(t *testing.T) {
	testenv.Slow(t)
	c, first, id := stalledRun(t, "--lease=1h")
	first.Kill()
	c.Runner("first")
	expect.Equal(t, "Retried after runner-lost: The runner 'first' was restarted", c.Succeeds(id).Notices[0].Summary)
	expectNoOverlap(t, c)
}

func TestCopiesOfARunnersFolderDoNotEvictEachOther(t *testing.T) {
	testenv.Slow(t)
	c, _, id := stalledRun(t)
	testenv.WriteFiles(t, c.Root, map[string]string{"copy/key": c.Read("first/key"), "twin/key": c.Read("second/key")})
	c.Runner("copy")
	c.StartRunner("twin", c.URL, "--name", "second")
	c.Until("the first of that name gives way", func() bool {
		logs, _ := filepath.Glob(filepath.Join(c.Root, "second-*.log"))
		return strings.Contains(testenv.ReadFile(t, logs[0]), "another runner called 'second' is online")
	})
	expect.Equal(t, 1, c.View(id).Jobs[0].Tries)
	expect.Equal(t, "in_progress", c.View(id).Status)
	expect.Equal(t, 2, strings.Count(c.Server.Output(), "runner=second "))
}

// deploying is sample.OneJob for a job that has an environment.
func deploying(script string) string {
	return strings.Replace(sample.OneJob(script), "runs-on: x", "runs-on: x\n    environment: live", 1)
}

func TestAJobThatRanDuringTheBackupIsLostAfterARestore(t *testing.T) {
	testenv.Slow(t)
	cluster.OnlyOnSQLite(t)
	c := cluster.Parallel(t)
	c.Runner("one")
	workflow := deploying("echo once >> $ROOT/deployed; echo begun\n" + sample.AwaitFile("go"))
	id := c.Add("acme/models", workflow, nil).Dispatch()
	c.Logged(id, "begun")
	c.Do("backup", "backup.tar.gz", "--data", c.Data, "--with-key")
	c.Touch("go")
	c.Succeeds(id)
	c.Server.Kill()
	c.Data += "-restored"
	c.Do("restore", "backup.tar.gz", "--data", c.Data)
	c.Serve()
	expect.Equal(t, "runner-lost", c.Ended(id).Findings[0].Cause)
	expect.Equal(t, "once\n", c.Read("deployed"))
}

func TestTheBuiltInRunnerGetsANewTokenIfItsOwnIsRevoked(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t, cluster.ShortLease, "--local-runner", "--", "--labels", "x")
	c.Server.Await("ready for jobs")
	c.Do("token", "revoke", "built-in-runner")
	c.Server.Await("will be started again")
	c.Succeeds(c.Add("acme/models", sample.OneJob("true"), nil).Dispatch())
}

func TestASecondSignalHandsTheJobOver(t *testing.T) {
	testenv.Slow(t)
	c, first, id := stalledRun(t)
	first.Signal(syscall.SIGTERM)
	first.Await("draining")
	first.Signal(syscall.SIGTERM)
	expect.Equal(t, 0, first.Exit())
	expect.Equal(t, "Retried after runner-lost: The runner 'first' was shut down", c.Succeeds(id).Notices[0].Summary)
	expectNoOverlap(t, c)
}

// counts prints on both sides of two waits, in which a test can do its harm.
var counts = `echo run >> $ROOT/runs
seq 1 30000
echo middle
` + sample.AwaitFile("go") + `
seq 30001 90000
touch $ROOT/printed
` + sample.AwaitFile("end") + `
echo last`

func TestAKilledServerCostsAJobNothing(t *testing.T) {
	testenv.Slow(t)
	for _, kind := range []string{"remote", "built-in"} {
		t.Run(kind, func(t *testing.T) {
			var flags []string
			if kind == "built-in" {
				flags = []string{"--local-runner", "--", "--labels", "x"}
			}
			c := cluster.Parallel(t, flags...)
			if kind == "remote" {
				c.Runner("one")
			}
			r := c.Add("acme/models", sample.OneJob(counts), nil)
			id := r.Dispatch()
			follower := c.Start("follower", nil, "logs", "1", "-f", "--job", "a")
			c.Logged(id, "middle")
			c.Server.Kill()
			c.Touch("go")
			c.Until("the step has gone on", func() bool { return testenv.Exists(c.Root, "printed") })
			c.Serve()
			c.Touch("end")
			disturbed := c.Succeeds(id)
			expect.Equal(t, "run\n", c.Read("runs"))
			expect.Equal(t, 1, disturbed.Jobs[0].Tries)
			expect.Equal(t, 0, len(disturbed.Notices))
			expect.Equal(t, c.LogOf(c.Succeeds(r.Dispatch()).Jobs[0], 0), c.LogOf(disturbed.Jobs[0], 0))
			expect.Equal(t, 0, follower.Exit())
			var followed []string
			for line := range strings.Lines(follower.Output()) {
				if !strings.HasPrefix(line, "baton: ") {
					followed = append(followed, line)
				}
			}
			expect.Equal(t, c.Do("logs", "1", "--job", "a")+"\n", strings.Join(followed, ""))
		})
	}
}

func isStopped(pid string) bool {
	status, _ := os.ReadFile("/proc/" + strings.TrimSpace(pid) + "/status")
	return strings.Contains(string(status), "State:\tT")
}

func TestAnOutageLongerThanTheLeaseOnlySuspendsTheJob(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t, cluster.ShortLease)
	c.Runner("one")
	id := c.Add("acme/models", sample.OneJob("echo $$ > $ROOT/step; "+counts), nil).Dispatch()
	c.Logged(id, "middle")
	c.Server.Kill()
	c.Until("the job is suspended", func() bool { return isStopped(c.Read("step")) })
	c.Touch("go")
	c.Touch("end")
	c.EditDatabase(`UPDATE leases SET expires_at = expires_at - 3600000`)
	c.Serve()
	expect.Equal(t, 1, c.Succeeds(id).Jobs[0].Tries)
	expect.Equal(t, "run\n", c.Read("runs"))
}

func TestAPartitionCostsNothingIfShortAndTheJobIfLong(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t, cluster.ShortLease)
	link := c.Link()
	first := c.StartRunner("first", link.URL)
	id := c.Add("acme/models", sample.OneJob(stallsOnFirst), nil).Dispatch()
	c.Logged(id, "late")
	link.Break(true)
	first.Await("cannot reach the server")
	link.Break(false)
	first.Await("the server is back")
	c.Runner("second")
	expect.Equal(t, 1, c.View(id).Jobs[0].Tries)
	link.Break(true)
	expect.Equal(t, "second", c.Succeeds(id).Jobs[0].History[1].Runner)
	link.Break(false)
	expectNoOverlap(t, c)
}

func TestADeploymentIsNotRetriedUnlessPolicySaysSo(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	workflow := deploying("echo begun; test -e $ROOT/again || exec sleep 600")
	for name, policy := range map[string]string{"careful": "", "bold": `
defaults:
  retry-deployments: true`} {
		runner := c.Runner(name)
		id := c.Add("acme/"+name, workflow, sample.Policy(policy)).Dispatch()
		c.Logged(id, "begun")
		runner.Signal(syscall.SIGQUIT)
		runner.Exit()
		if name == "bold" {
			c.Waits(id, "offline")
			c.Do("runs", "cancel", fmt.Sprint(id))
			continue
		}
		finding := c.Ended(id).Findings[0]
		expect.Equal(t, "runner-lost", finding.Cause)
		expect.Text(t, finding.Summary, "Step 'work': The runner 'careful' was shut down")
		expect.Text(t, finding.Advice, "it may have begun to deploy")
	}
}

func TestAFailedHealthCheckQuarantinesAndExplainsTheFailure(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	c.Runner("first", "--health-interval", "50ms", "--health-check", `! cat "$ROOT/xid" 2>/dev/null`)
	const script = `[ $RUNNER_NAME = second ] || { echo 'GPU 0 has fallen off the bus' > $ROOT/xid; exit 1; }`
	id := c.Add("acme/models", sample.OneJob(script), nil).Dispatch()
	c.Waits(id, "the one runner that can take it is quarantined")
	expect.Text(t, c.Do("runners"), "first  quarantined", "its health check failed (exit status 1): GPU 0 has fallen off the bus")
	c.Runner("second")
	expect.Text(t, c.Succeeds(id).Notices[0].Summary,
		"Retried after accelerator: The job failed on the runner 'first', and then its health check failed")
	expect.NoError(t, os.Remove(filepath.Join(c.Root, "xid")))
	c.Until("it is healthy", func() bool { return strings.Contains(c.Do("runners"), "first   idle") })
}

func TestARunnersScriptsSurroundAJobAndRepeatedFailuresQuarantine(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	testenv.WriteFiles(t, c.Root, map[string]string{"after.sh": `echo "after $GITHUB_RUN_ID"; false; echo unreached`})
	c.Env = append(c.Env, "ACTIONS_RUNNER_HOOK_JOB_COMPLETED="+filepath.Join(c.Root, "after.sh"))
	c.Runner("one", "--job-started-hook", `echo "before $GITHUB_REPOSITORY $GITHUB_JOB"; test -e "$ROOT/mounted"`)
	r := c.Add("acme/models", sample.OneJob("echo work"), nil)
	for range 2 {
		run := c.Ended(r.Dispatch())
		expect.Equal(t, 3, run.Jobs[0].Tries)
		expect.Equal(t, "executor", run.Findings[0].Cause)
		expect.Equal(t, "it was tried 3 times", run.Findings[0].Advice)
	}
	id := r.Dispatch()
	c.Waits(id, "quarantined")
	expect.Text(t, c.Do("runners"),
		"3 jobs in a row failed for its sake, the last with executor: On the runner 'one', the job-started hook failed")
	c.Touch("mounted")
	c.Do("runners", "resume", "one")
	run := c.Succeeds(id)
	log := strings.ReplaceAll(c.LogOf(run.Jobs[0], 0), "##[endgroup]\n", "")
	expect.Text(t, log,
		"before acme/models a\n##[step]work\nwork\n##[group]The runner's job-completed hook\nafter 3\n",
		"!unreached")
	expect.Text(t, run.Notices[1].Summary, "the job-completed hook failed")
}

func TestDrainingAndEphemeralRunnersFinishTheirJobAndTakeNoMore(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	r := c.Add("acme/models", sample.OneJob("echo begun\n"+sample.AwaitFile("go")), nil)
	terminated := c.Runner("terminated", "--slots", "2")
	c.Logged(r.Dispatch(), "begun")
	terminated.Signal(syscall.SIGTERM)
	c.Until("it drains", func() bool { return strings.Contains(c.Do("runners"), "it was told to stop") })
	ephemeral := c.Runner("ephemeral", "--ephemeral")
	c.Logged(r.Dispatch(), "begun")
	c.Runner("drained")
	c.Do("runners", "drain", "drained")
	last := r.Dispatch()
	c.Waits(last, "all 3 runners that can take it are draining")
	c.Touch("go")
	expect.Equal(t, 0, terminated.Exit())
	expect.Equal(t, 0, ephemeral.Exit())
	expect.Equal(t, 1, c.Succeeds(1).Jobs[0].Tries)
	expect.Equal(t, 1, c.Succeeds(2).Jobs[0].Tries)
	expect.Equal(t, 0, c.View(last).Jobs[0].Tries)

	expect.Text(t, c.Do("runners"), "drained by admin", "terminated  offline", "!ephemeral")
	c.Fails(1, "is online", "runners", "remove", "drained")
	c.Do("runners", "remove", "terminated")
	c.Do("runners", "resume", "drained")
	c.Succeeds(last)
}

func TestAFullDiskLosesNoLineAndMovesTheJob(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	testenv.MountSmallDisk(t, filepath.Join(c.Root, "small"))
	c.Runner("small")
	r := c.Add("acme/models", sample.OneJob(`echo begun
`+sample.AwaitFile("go${{ inputs.n }}")+`
head -c 32M /dev/zero 2>&1 > big || full=1
seq 100000
exit ${full:-0}`), nil)

	c.Touch("go1")
	finding := c.Ended(r.Dispatch("n=1")).Findings[0]
	expect.Equal(t, "disk-full", finding.Cause)
	expect.Equal(t, "free some space on the runner 'small'; there is no other runner to try it on", finding.Advice)

	id := r.Dispatch("n=2")
	c.Logged(id, "begun")
	c.Runner("large")
	c.Touch("go2")
	run := c.Succeeds(id)
	expect.Text(t, run.Notices[0].Summary, "Retried after disk-full")
	expect.Text(t, c.LogOf(run.Jobs[0], 1), sequence(100000))
}

// sequence returns what `seq n` prints.
func sequence(n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintln(&text, i+1)
	}
	return text.String()
}

func TestAContainerJobIsPausedPastItsLeaseAndRemovedWithItsRunner(t *testing.T) {
	testenv.Slow(t)
	image := testenv.Image(t)
	c := cluster.Parallel(t, cluster.ShortLease)
	s := &laptop.Site{T: t, Dir: c.Root, Env: c.Env}
	state := func() string {
		label := "dev.baton.work-dir=" + filepath.Join(c.Root, "first", "jobs", "1")
		return s.Run("docker", "ps", "-a", "--format", "{{.State}}", "--filter", "label="+label)
	}
	first := c.Runner("first", "--executor", "docker", "--image", image)
	const workflow = `
on: workflow_dispatch
jobs:
  a:
    runs-on: x
    steps:
      - uses: actions/checkout@v5
      - run: |
          test -e /.dockerenv
          git log --format=%s
          [ $RUNNER_NAME = second ] || while sleep 0.1; do echo tick; done`
	id := c.Add("acme/models", workflow, nil).Dispatch()
	c.Logged(id, "tick")
	c.Server.Kill()
	c.Until("the container is paused", func() bool { return state() == "paused" })
	c.Serve()
	size := c.View(id).Jobs[0].History[0].LogSize
	c.Until("it goes on", func() bool { return state() == "running" && c.View(id).Jobs[0].History[0].LogSize > size })
	c.Runner("second", "--executor", "docker", "--image", image)
	first.Kill()
	c.Until("the container is gone", func() bool { return state() == "" })
	expect.Text(t, c.LogOf(c.Succeeds(id).Jobs[0], 2), "\nfirst\n")
}

// Each job of memoryHogs needs 100 MiB. With memoryPolicy both start with less, and one may be retried with more.
const (
	memoryHogs = `
on: workflow_dispatch
jobs:
  fixed:
    runs-on: x
    steps:
      - run: head -c 100m /dev/zero | tail > /dev/null
  elastic:
    runs-on: x
    steps:
      - run: head -c 100m /dev/zero | tail > /dev/null`
	memoryPolicy = `
defaults:
  memory: 64M
jobs:
  elastic:
    retry-memory: 1G`
)

func TestAMemoryKillIsRetriedOnlyWithTheMemoryThatPolicyNames(t *testing.T) {
	testenv.Slow(t)
	image := testenv.Image(t)
	c := cluster.Parallel(t)
	c.Runner("one", "--executor", "docker", "--image", image)
	run := c.Ended(c.Add("acme/models", memoryHogs, sample.Policy(memoryPolicy)).Dispatch())
	expect.Equal(t, []string{"fixed failure", "elastic success"}, cluster.Outcomes(run))
	expect.Equal(t, "out-of-memory", run.Findings[0].Cause)
	expect.Equal(t, 1, run.Jobs[0].Tries)
	expect.Equal(t, 2, run.Jobs[1].Tries)
}

func TestALocalMemoryKillIsRetriedOnlyWithTheMemoryThatPolicyNames(t *testing.T) {
	testenv.Slow(t)
	s := laptop.NewDockerSite(t, memoryHogs)
	testenv.WriteFiles(t, s.Dir, sample.Policy(memoryPolicy))

	out := s.Expect(1, nil, "run", "workflow_dispatch", "-P", "x="+testenv.Image(t), "--format", "json")
	expect.Queries(t, out, map[string]string{
		"join(jobs.*.name)":       "fixed,elastic",
		"join(jobs.*.conclusion)": "failure,success",
		"join(jobs.*.attempts)":   "1,2",
		"join(findings.*.cause)":  "out-of-memory",

		"jobs[1].history[0].fault.cause":      "out-of-memory",
		"jobs[1].steps[0].usage.memory_limit": "1073741824",

		"startsWith(notices[0].summary, 'Retried after out-of-memory')": "true",
	})
}
