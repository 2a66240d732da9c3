//go:build unix

package server_test

import (
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/sample"
	"fmt"
	"strings"
	"testing"
)

func TestEveryWaitingJobSaysWhyAndTimesOut(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t, cluster.ShortLease)
	c.Runner("one", "--labels", "gpu", "--group", "Lab", "--device", "gpu=0,1")
	workflow := `
on: workflow_dispatch
jobs:
  hog:
    runs-on:
      group: lab
      labels: [GPU]
    steps:
      - run: ` + sample.AwaitFile("go") + `
  next:
    runs-on: [self-hosted, gpu]
    steps:
      - run: 'true'
  typo:
    runs-on: gpus
    steps:
      - run: 'true'
  elsewhere:
    runs-on:
      group: cloud
    steps:
      - run: 'true'
  greedy:
    runs-on: gpu
    steps:
      - run: 'true'
  last:
    needs: hog
    runs-on: gpu
    steps:
      - run: 'true'`
	r := c.Add("acme/models", workflow, sample.Policy(`
jobs:
  greedy:
    gpus: 4
  hog:
    priority: 1`))
	id := r.Dispatch()
	c.Waits(id, "the one runner that can take it is busy")
	expect.Text(t, c.Do("queue")+c.Do("runs", "view", "1"),
		"no runner has the label 'gpus'; did you mean 'gpu'?",
		"there is no runner in the group 'cloud'",
		"no runner with its labels has 4 GPUs",
		"waiting for the jobs that it needs")
	expect.Text(t, c.Get("/metrics").Body, `baton_jobs_queued{labels="gpu,self-hosted"} 1`, `baton_runners{state="busy"} 1`)
	c.Do("runs", "cancel", "1")
	c.Ended(id)
	c.Touch("go")

	r.Commit("impatient", sample.Policy(`
jobs:
  greedy:
    gpus: 4
    queue-timeout-minutes: 0.001
  typo: &brief
    queue-timeout-minutes: 0.001
  elsewhere: *brief`))
	run := c.Ended(r.Dispatch())
	want := []string{"hog success", "next success", "typo failure", "elsewhere failure", "greedy failure", "last success"}
	expect.Equal(t, want, cluster.Outcomes(run))
	expect.Equal(t, "config", run.Findings[0].Cause)
	expect.Equal(t, ".github/workflows/ci.yml:15:14", run.Findings[0].Location)
	expect.Text(t, c.Get("/metrics").Body,
		`baton_job_queue_seconds_count{labels="gpu"} 3`,
		`baton_job_duration_seconds_count{labels="gpu"} 3`,
		`baton_jobs_total{cause="config",conclusion="failure"} 3`,
		`baton_runs_total{conclusion="failure"} 1`)
}

func TestAConcurrencyGroupHoldsAcrossRunsAndRestarts(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	c.Runner("one", "--slots", "4")
	const concurrency = `
concurrency:
  group: deploy
  cancel-in-progress: ${{ inputs.n == 'urgent' }}
`
	r := c.Add("acme/models", concurrency+sample.OneJob("echo begun\n"+sample.AwaitFile("go")), nil)
	first := r.Dispatch()
	replaced := r.Dispatch()
	c.Waits(replaced, "waiting for concurrency group 'deploy', which is held by run 1")
	c.Logged(first, "begun")
	c.Server.Kill()
	c.Serve()
	third := r.Dispatch()
	expect.Equal(t, "Cancelled by a newer entry in concurrency group 'deploy'", c.Ended(replaced).Findings[0].Summary)
	expect.Equal(t, "pending", c.View(third).Status)
	expect.Text(t, c.Do("queue"), "waiting for concurrency group 'deploy', which is held by run 1")
	urgent := r.Dispatch("n=urgent")
	expect.Equal(t, "cancelled", c.Ended(first).Conclusion)
	expect.Equal(t, "cancelled", c.Ended(third).Conclusion)

	c.Logged(urgent, "begun")
	c.Do("runs", "rerun", fmt.Sprint(replaced), "--failed")
	c.Waits(replaced, "held by run 4")
	c.Touch("go")
	if c.Succeeds(replaced).Jobs[0].Started.Before(c.Succeeds(urgent).Jobs[0].Ended) {
		t.Error("two runs held the group at once")
	}
}

func TestRepositoriesTakeTurnsUnlessOneHasPriority(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	const workflow = `
on: workflow_dispatch
jobs:
  plain:
    runs-on: x
    strategy:
      matrix:
        n: [1, 2]
    steps:
      - run: echo -n "${GITHUB_REPOSITORY#*/}${{ matrix.n }} " >> $ROOT/order
  urgent:
    runs-on: x
    steps:
      - run: echo -n "${GITHUB_REPOSITORY#*/}! " >> $ROOT/order`
	policy := sample.Policy(`
jobs:
  urgent:
    priority: 5`)
	ids := []int64{
		c.Add("acme/a", workflow, policy).Dispatch(),
		c.Add("acme/b", workflow, nil).Dispatch(),
		c.Add("acme/c", workflow, nil, "--priority", "1").Dispatch(),
	}
	c.Runner("one")
	for _, id := range ids {
		c.Succeeds(id)
	}
	expect.Equal(t, "c1 c2 c! a! b1 a1 b2 a2 b! ", c.Read("order"))
}

func TestALargeJobIsNotStarvedBySmallOnes(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	workflow := `
on:
  workflow_dispatch:
    inputs:
      n: {}
jobs:
  a:
    runs-on: ${{ inputs.n }}
    steps:
      - run: |
          echo "${{ inputs.n }} $CUDA_VISIBLE_DEVICES" >> $ROOT/order
          echo begun
          ` + sample.AwaitFile("go")
	r := c.Add("acme/models", workflow, sample.Policy(`
labels:
  small:
    gpus: 1
  large:
    gpus: 2`))
	c.Runner("one", "--labels", "small,large", "--slots", "4", "--device", "gpu=0,1")
	c.Logged(r.Dispatch("n=small"), "begun")
	large := r.Dispatch("n=large")
	small := r.Dispatch("n=small")
	c.Waits(large, "short of free memory or devices")
	c.Touch("go")
	c.Succeeds(small)
	expect.Equal(t, "small 0\nlarge 0,1\nsmall 0\n", c.Read("order"))
}

func TestCancelRecordsWhoAndForceSkipsTheCleanUp(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	c.Runner("one", "--slots", "2")
	r := c.Add("acme/models", `
on: workflow_dispatch
jobs:
  a:
    runs-on: x
    steps:
      - run: echo begun; exec sleep 600
      - if: always()
        run: echo tidied
  queued:
    runs-on: nowhere
    steps:
      - run: 'true'
  after:
    needs: a
    if: always()
    runs-on: x
    steps:
      - run: echo after`, nil)
	grace := c.As(c.NewToken("write", "grace"))
	for _, force := range []bool{false, true} {
		id := r.Dispatch()
		c.Logged(id, "begun")
		grace.Do("runs", "cancel", fmt.Sprint(id), fmt.Sprint("--force=", force))
		c.Fails(1, "Cancelled by grace", "runs", "watch", fmt.Sprint(id))
		run := c.View(id)
		after := "after success"
		if force {
			after = "after cancelled"
		}
		expect.Equal(t, []string{"a cancelled", "queued cancelled", after}, cluster.Outcomes(run))
		expect.Equal(t, "grace", run.CancelledBy)
		tidied := strings.Contains(c.LogOf(run.Jobs[0], 0), "\ntidied\n")
		expect.Equal(t, !force, tidied)
	}
	c.Fails(1, "run 1 has ended", "runs", "cancel", "1")
	expect.Text(t, c.Do("audit"), "grace  run.cancel", "grace  run.force-cancel")
}

func TestRerunsKeepWhatPassedAndEveryAttempt(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	c.Runner("one")
	// Each job notes its name in a file of the attempt.
	const workflow = `
on: workflow_dispatch
jobs:
  build:
    runs-on: x
    outputs:
      from: ${{ github.run_attempt }}
    steps:
      - run: echo -n "build " >> $ROOT/ran$GITHUB_RUN_ATTEMPT
  test:
    needs: build
    uses: ./.github/workflows/test.yml
  ship:
    needs: [build, test]
    runs-on: x
    steps:
      - run: |
          echo -n "ship " >> $ROOT/ran$GITHUB_RUN_ATTEMPT
          echo "@ ${{ needs.build.outputs.from }} $GITHUB_TRIGGERING_ACTOR $GITHUB_ACTOR"`
	const called = `
on: workflow_call
jobs:
  unit:
    runs-on: x
    strategy:
      fail-fast: false
      matrix:
        n: [1, 2]
    steps:
      - run: |
          echo -n "unit${{ matrix.n }} " >> $ROOT/ran$GITHUB_RUN_ATTEMPT
          test ${{ matrix.n }} = 1 -o "${{ vars.MENDED }}" = yes`
	r := c.Add("acme/models", workflow, testenv.WorkflowFiles("test", called))

	failed := []string{"build success", "test / unit (1) success", "test / unit (2) failure", "ship skipped"}
	expect.Equal(t, failed, cluster.Outcomes(c.Ended(r.Dispatch())))
	c.Do("variable", "set", r.FullName, "mended", "yes")
	c.As(c.NewToken("write", "grace")).Do("runs", "rerun", "1", "--failed")
	expect.Equal(t, 4, len(c.Succeeds(1).Jobs))
	expect.Text(t, c.Do("logs", "1"), "[ship] @ 1 grace admin", "[build] ▶ Run")
	c.Fails(1, "baton: run 1 has no job that failed", "runs", "rerun", "1", "--failed")
	c.Fails(1, "'unit' stands for 2 jobs", "runs", "rerun", "1", "--job", "unit")
	c.Do("runs", "rerun", "1", "--job", "test / unit (1)")
	c.Succeeds(1)
	c.Do("runs", "rerun", "1")
	c.Succeeds(1)

	expect.Equal(t, "build unit1 unit2 ", c.Read("ran1"))
	expect.Equal(t, "unit2 ship ", c.Read("ran2"))
	expect.Equal(t, "unit1 ship ", c.Read("ran3"))
	expect.Equal(t, "build unit1 unit2 ship ", c.Read("ran4"))
	expect.Text(t, c.Do("runs", "view", "1", "--attempt", "1"), "✗ test / unit (2)", "failure: 1 failed")
	firstAttempt := c.Get(r.Actions() + "/runs/1/attempts/1/jobs").Body
	expect.Queries(t, firstAttempt, map[string]string{"join(jobs.*.conclusion)": "success,success,failure,skipped"})
	expect.Queries(t, c.Get(r.Actions()+"/runs/1/jobs?filter=all").Body, map[string]string{"total_count": "16"})
}

const deployment = `
on: workflow_dispatch
jobs:
  a:
    runs-on: x
    environment: Production
    steps:
      - run: echo "@ ${{ vars.WHERE }} ${{ secrets.KEY == 'for-production' }}"`

func TestEnvironmentsNeedTheirBranchAndTheirReviewer(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	c.Runner("one")
	r := c.Add("acme/models", deployment, nil)
	grace := c.As(c.NewToken("write", "grace"))
	alan := c.As(c.NewToken("write", "alan"))
	c.Do("environment", "set", r.FullName, "production",
		"--reviewers", "grace,admin", "--prevent-self-review", "--branches", "main,release/*")
	c.Feed("for-everyone", "secret", "set", r.FullName, "KEY")
	c.Feed("for-production\r\n", "secret", "set", r.FullName, "key", "-e", "production")
	c.Do("variable", "set", r.FullName, "WHERE", "prod", "-e", "production")

	r.Git("branch", "dev")
	c.Fails(1, "The branch 'dev' is not allowed to deploy to 'Production'",
		"dispatch", r.FullName, "ci.yml", "--ref", "dev", "--watch")
	id := r.Dispatch()
	c.Waits(id, "waiting for approval to deploy to 'Production'")
	expect.Equal(t, "waiting", c.View(id).Status)
	c.Fails(1, "whoever started the run may not review it", "runs", "approve", "2")
	alan.Fails(1, "its reviewers are grace, admin", "runs", "approve", "2")
	c.Fails(1, "review or cancel it first", "environment", "remove", r.FullName, "production")
	grace.Do("runs", "reject", "2", "--comment", "not today")
	expect.Equal(t, "The deployment to 'Production' was rejected by grace: not today", c.Ended(id).Findings[0].Summary)

	c.Do("runs", "rerun", "2", "--failed")
	c.Waits(id, "waiting for approval")
	grace.Do("runs", "approve", "2")
	expect.Text(t, c.LogOf(c.Succeeds(id).Jobs[0], 0), "\n@ prod true\n")
	expect.Text(t, c.Do("audit"), "alan   run.review (refused)", "(approved production)")
}

func TestRulesMadeWhileAJobIsQueuedStillHoldIt(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	r := c.Add("acme/models", deployment, nil)
	id := r.Dispatch()
	c.Do("environment", "set", r.FullName, "production", "--require-approval")
	c.Runner("one")
	c.Waits(id, "waiting for approval")
	expect.Equal(t, 0, c.View(id).Jobs[0].Tries)
}

func TestAnInvalidPolicyOnTheDefaultBranchFailsTheRun(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	r := c.Add("acme/models", sample.OneJob("true"), sample.Policy(`
defaults:
  retries: -1`))
	r.Git("checkout", "-qb", "dev")
	r.Commit("its own policy does not count", map[string]string{
		".github/baton.yml": "",
		cluster.Workflow:    "# other\n" + sample.OneJob("true"),
	})
	r.Git("checkout", "-q", "main")
	c.Fails(1, "at      .github/baton.yml:3:12", "dispatch", r.FullName, "ci.yml", "--ref", "dev", "--watch")
	r.Commit("mended", sample.Policy(""))
	r.Sync()
	c.Runner("one")
	c.Do("runs", "rerun", "1", "--failed")
	expect.Equal(t, []string{"a success"}, cluster.Outcomes(c.Succeeds(1)))
}

func TestABranchWithAStrangeSpacePassesForNoOther(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	r := c.Add("acme/models", strings.Replace(deployment, "workflow_dispatch", "push", 1), nil)
	c.Fails(1, "no token that may write is called 'nobody'",
		"environment", "set", r.FullName, "production", "--reviewers", "nobody")
	c.Do("environment", "set", r.FullName, "production", "--branches", "main")
	for _, branch := range []string{"main\u00a0fix", "main\u3000"} {
		r.Git("checkout", "-qb", branch)
		r.Commit("other", nil)
		r.Git("checkout", "-q", "main")
		runs := r.Sync()
		expect.Equal(t, []string{"ci.yml push " + branch}, started(runs))
		expect.Text(t, c.Ended(runs[0].ID).Findings[0].Summary, "is not allowed to deploy")
	}
}

func TestAJobTooLargeToSendFailsAlone(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	c.Runner("one", "--slots", "2")
	const large = `
  %s:
    runs-on: x
    outputs:
      o: ${{ steps.s.outputs.o }}
    steps:
      - id: s
        run: printf "o=%%01000000d" 0 >> $GITHUB_OUTPUT`
	const last = `
  last:
    needs: [%s]
    runs-on: x
    steps:
      - run: 'true'`
	workflow := "on: workflow_dispatch\njobs:"
	var needs []string
	for i := range 17 {
		needs = append(needs, fmt.Sprint("j", i))
		workflow += fmt.Sprintf(large, needs[i])
	}
	workflow += fmt.Sprintf(last, strings.Join(needs, ", "))

	run := c.Ended(c.Add("acme/models", workflow, nil).Dispatch())
	expect.Equal(t, "config", run.Findings[0].Cause)
	expect.Equal(t, []string{"last"}, run.Findings[0].Jobs)
	expect.Text(t, run.Findings[0].Summary, "over 16 MiB")
}
