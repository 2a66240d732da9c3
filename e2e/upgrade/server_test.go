//go:build unix

package upgrade_test

import (
	"baton/internal/server/runs/store"
	"baton/internal/testenv"
	"baton/internal/testenv/clients"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

// The runs that writeReleasedData leaves, by their ids.
const (
	passedRun int64 = iota + 1
	failedRun
	runningRun
	pendingRun // It waits for the concurrency group that runningRun holds.
	queuedRun  // It waits for a runner with its label.
	reviewRun  // It waits for a review.
)

const (
	passing = `
on: workflow_dispatch
jobs:
  build:
    runs-on: x
    steps:
      - uses: actions/checkout@v5
      - run: |
          test "${{ secrets.KEY }}" = "$(cat expected-key)"
          seq 20000
          echo "from attempt $GITHUB_RUN_ATTEMPT of run $GITHUB_RUN_ID" | tee wheel
      - uses: $/js
        with:
          script: |
            await artifact.uploadArtifact('wheel', ['wheel'], '.')
            await cache.restoreCache(['wheel'], 'deps') || await cache.saveCache(['wheel'], 'deps')
      - run: echo "@cached $(cat wheel), ${{ vars.WHERE }}, on $RUNNER_NAME"`

	failing = `
on: workflow_dispatch
jobs:
  build:
    runs-on: x
    outputs:
      attempt: ${{ github.run_attempt }}
    steps:
      - run: echo built
  test:
    needs: build
    runs-on: x
    strategy:
      fail-fast: false
      matrix:
        n: [1, 2]
    steps:
      - run: |
          echo "@built in attempt ${{ needs.build.outputs.attempt }}"
          if [ ${{ matrix.n }} = 2 ] && [ ! -e $ROOT/mended ]; then
            echo "FAILED a.py::test_a - assert 0"
            exit 1
          fi`

	lasting = `
on: workflow_dispatch
concurrency: training
jobs:
  prepare:
    runs-on: x
    outputs:
      data: shard-7
    steps:
      - run: echo prepared
  train:
    needs: prepare
    runs-on: x
    outputs:
      model: fitted
    steps:
      - run: |
          echo begun
          touch $ROOT/begun
          until [ -e $ROOT/go ]; do sleep 0.02; done
          echo ended
  publish:
    needs: [prepare, train]
    runs-on: x
    steps:
      - run: echo "@${{ needs.train.outputs.model }} on ${{ needs.prepare.outputs.data }}"`

	queueing = `
on: workflow_dispatch
jobs:
  later:
    runs-on: later
    steps:
      - uses: actions/checkout@v5
      - run: test "${{ secrets.KEY }}" = "$(cat expected-key)"`

	deploying = `
on: workflow_dispatch
jobs:
  deploy:
    runs-on: x
    environment: production
    steps:
      - run: test "${{ secrets.KEY }}" = for-production`
)

// writeReleasedData starts the released server and a released runner, and has them leave runs in every state.
func writeReleasedData(t *testing.T) (*cluster.Repository, *cluster.Daemon) {
	t.Helper()
	t.Parallel()
	c := cluster.New(t, releasedBaton(t))
	runner := c.Runner("released", "--slots", "2")
	r := clients.Add(t, c, "acme/models", passing)
	files := testenv.WorkflowFiles("failing", failing, "lasting", lasting, "queueing", queueing, "deploying", deploying)
	files["expected-key"] = "for-everyone"
	r.Commit("more workflows", files)
	r.Sync()

	c.Do("environment", "set", r.FullName, "production", "--require-approval")
	c.Feed("for-everyone", "secret", "set", r.FullName, "KEY")
	c.Feed("for-production", "secret", "set", r.FullName, "KEY", "-e", "production")
	c.Do("variable", "set", r.FullName, "WHERE", "in the lab")

	dispatch := func(workflow string, id int64) int64 {
		expect.Equal(t, fmt.Sprint(id), c.Do("dispatch", r.FullName, workflow))
		return id
	}
	c.Succeeds(dispatch("ci.yml", passedRun))
	c.Ended(dispatch("failing.yml", failedRun))
	dispatch("lasting.yml", runningRun)
	c.Until("the long job has begun", func() bool { return testenv.Exists(c.Root, "begun") })
	c.Waits(dispatch("lasting.yml", pendingRun), "waiting for concurrency group 'training'")
	c.Waits(dispatch("queueing.yml", queuedRun), "no runner has the label 'later'")
	c.Waits(dispatch("deploying.yml", reviewRun), "waiting for approval")
	return r, runner
}

// stored returns what a server says about everything that time does not change, by the command that asked.
func stored(r *cluster.Repository) map[string]string {
	r.Helper()
	answers := map[string]string{}
	for _, command := range []string{
		"runs view 1 --format json",
		"runs view 2 --format json",
		"runs view 4 --format json",
		"runs view 6 --format json",
		"explain 2 --format json",
		"logs 1",
		"logs 2",
		"secret list acme/models --format json",
		"variable list acme/models --format json",
		"environment list acme/models --format json",
		"audit --format json",
	} {
		answers[command] = r.Do(strings.Fields(command)...)
	}
	link := r.Get(r.Actions() + "/artifacts/1/zip").Header.Get("Location")
	answers["the artifact"] = r.Get(link).Body
	return answers
}

func expectWhole(t *testing.T, before map[string]string, r *cluster.Repository) {
	t.Helper()
	expect.Text(t, before["explain 2 --format json"], "a.py::test_a")
	expect.Text(t, before["logs 1"], "] 20000\n")
	expect.Text(t, before["the artifact"], "PK", "wheel")
	for what, after := range stored(r) {
		expectKept(t, what, before[what], after)
	}
	expect.Equal(t, store.Pending, r.View(pendingRun).Status)
	expect.Equal(t, store.Queued, r.View(queuedRun).Status)
	expect.Equal(t, store.Waiting, r.View(reviewRun).Status)
}

// expectWorkGoesOn finishes every run that was left open, and runs the old ones again. A runner with the label x must be online.
func expectWorkGoesOn(t *testing.T, r *cluster.Repository) {
	t.Helper()
	r.Touch("go")
	holder := r.Succeeds(runningRun)
	expect.Text(t, r.LogOf(holder.Jobs[1], 0), "\nbegun\nended\n")
	expect.Text(t, r.LogOf(holder.Jobs[2], 0), "\n@fitted on shard-7\n")
	if r.Succeeds(pendingRun).Jobs[0].Started.Before(holder.Jobs[2].Ended) {
		t.Error("two runs held the concurrency group at once")
	}

	r.Do("runs", "approve", fmt.Sprint(reviewRun))
	r.Succeeds(reviewRun)
	r.Runner("later", "--labels", "later")
	r.Succeeds(queuedRun)

	r.Touch("mended")
	r.Do("runs", "rerun", fmt.Sprint(failedRun), "--failed")
	expect.Text(t, r.LogOf(r.Succeeds(failedRun).Jobs[2], 0), "\n@built in attempt 1\n")
	r.Do("runs", "rerun", fmt.Sprint(passedRun))
	rerun := r.Succeeds(passedRun)
	expect.Equal(t, 2, rerun.Attempt)
	expect.Text(t, r.LogOf(rerun.Jobs[0], 0), "\n@cached from attempt 1 of run 1, in the lab")
}

func TestAReleasedServerIsUpgradedUnderItsReleasedRunner(t *testing.T) {
	testenv.Slow(t)
	r, runner := writeReleasedData(t)
	before := stored(r)

	expect.Equal(t, 0, r.Server.Stop())
	r.Baton = "baton"
	r.Serve()

	expectWhole(t, before, r)
	expectWorkGoesOn(t, r)
	train := r.View(runningRun).Jobs[1]
	expect.Equal(t, 1, train.Tries)

	fresh := r.Succeeds(r.Dispatch())
	expect.Equal(t, int64(2), fresh.Number)
	expect.Text(t, r.LogOf(fresh.Jobs[0], 0), ", on released\n")
	expect.Equal(t, false, runner.Ended())
	expect.Text(t, r.Server.Output(), "!ERROR")
}

func TestABackupOfAReleasedServerRestoresWhole(t *testing.T) {
	testenv.Slow(t)
	cluster.OnlyOnSQLite(t)
	old, _ := writeReleasedData(t)
	before := stored(old)
	backup := filepath.Join(old.Root, "backup.tar.gz")
	old.Do("backup", backup, "--data", old.Data, "--with-key")

	c := cluster.Prepare(t, "baton")
	c.Do("restore", backup, "--data", c.Data)
	c.Token = old.Token
	c.Serve(cluster.ShortLease)
	r := &cluster.Repository{Cluster: c, FullName: old.FullName, Dir: old.Dir}
	expectWhole(t, before, r)

	// The runner of the job that was running never finds this server, so the job is retried on another.
	c.UseRunnerToken(old.RunnerToken())
	clients.Link(t, c.Root)
	c.Runner("new", "--slots", "2")
	expectWorkGoesOn(t, r)
	expect.Text(t, c.View(runningRun).Notices[0].Summary, "Retried after runner-lost")
}
