//go:build linux

package recovery_test

import (
	"baton/internal/engine/report"
	"baton/internal/protocol/restclient"
	"baton/internal/server/runs/query"
	"baton/internal/server/runs/store"
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/laptop"
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

var (
	chaosJobs = flag.Int("chaos.jobs", 40, "how many jobs the chaos test runs")
	chaosSeed = flag.Uint64("chaos.seed", 20260101, "what decides the chaos test's faults")
)

// What chaosWorkflow does.
const (
	jobsPerRun  = 5
	linesPerJob = 12 * 200
)

// tryOf names one try of a job. The first is 1.
type tryOf struct {
	job    int64
	number int
}

// chaosWorkflow has five jobs. Each try notes its every beat in a file that all tries of its job share,
// from a child that nothing but Baton would stop.
const chaosWorkflow = `
on: [push, workflow_dispatch]
env:
  WORK: |
    echo "@ $RUNNER_TRACKING_ID"
    setsid bash -c '
      trap "" PIPE HUP
      for i in $(seq 12); do
        echo $RUNNER_TRACKING_ID >> "$ROOT/beats/$GITHUB_RUN_ID-$0"
        seq $((i * 200 - 199)) $((i * 200))
        sleep 0.05
      done' "$LEG" &
    wait $!
jobs:
  fan:
    runs-on: x
    strategy:
      fail-fast: false
      matrix:
        n: [1, 2, 3, 4]
    env:
      LEG: fan${{ matrix.n }}
    steps:
      - run: eval "$WORK"
  join:
    needs: fan
    runs-on: x
    env:
      LEG: join
    steps:
      - uses: actions/checkout@v5
      - run: eval "$WORK"`

// chaos is a cluster that faults keep striking, and what the server has promised so far.
type chaos struct {
	repo    *cluster.Repository
	t       *testing.T
	random  *rand.Rand
	links   []*cluster.Link
	runners []*cluster.Daemon
	disk    string
	// mending holds what undoes the faults in force, by the turn at which to do so.
	mending map[int][]func()
	faults  map[string]int

	dispatched []int64
	pushed     []string
	// seen is the longest log that the server has shown of each job and try.
	seen map[tryOf][]byte
}

func (c *chaos) startRunner(i int) {
	c.runners[i] = c.repo.StartRunner(fmt.Sprint("r", i), c.links[i].URL, "--slots", "2")
}

func (c *chaos) trigger() {
	if c.random.IntN(3) == 0 {
		c.repo.Commit("change", nil)
		if c.repo.Call(c.t.Context(), "POST", restclient.V1+"/repos/"+c.repo.FullName+"/sync", nil, nil) == nil {
			c.pushed = append(c.pushed, c.repo.Git("rev-parse", "HEAD"))
		}
	} else if id, err := c.repo.TryDispatch(); err == nil {
		c.dispatched = append(c.dispatched, id)
	}
}

// strike draws the same numbers whatever the state, so that a seed gives the same faults at the same turns.
func (c *chaos) strike(turn int) {
	kind := c.random.IntN(8)
	i := c.random.IntN(len(c.runners))
	lasts := 1 + c.random.IntN(24)
	fault := func(name string, after int, mend func()) {
		c.faults[name]++
		c.mending[turn+after] = append(c.mending[turn+after], mend)
	}
	runner := c.runners[i]
	switch {
	case kind <= 1 && !runner.Ended():
		runner.Kill()
		fault("runner killed", lasts, func() { c.startRunner(i) })
	case kind == 2:
		runner.Signal(syscall.SIGSTOP)
		fault("runner frozen", lasts, func() { runner.Signal(syscall.SIGCONT) })
	case kind == 3 && !c.repo.Server.Ended():
		c.repo.Server.Kill()
		fault("server killed", 1+lasts/6, func() { c.repo.Serve() })
	case kind == 4:
		c.links[i].Break(true)
		fault("partition", lasts, func() { c.links[i].Break(false) })
	case kind == 5 || kind == 6:
		c.links[i].Break(false)
		c.faults["connections cut"]++
	case kind == 7:
		filler := filepath.Join(c.disk, "filler")
		_ = os.WriteFile(filler, make([]byte, 16<<20), 0o600) // The write fails once the disk is full.
		fault("disk filled", lasts, func() { _ = os.Remove(filler) })
	}
}

func (c *chaos) storedLog(job int64, try int) (log []byte, err error) {
	_, err = c.repo.ReadLog(c.t.Context(), job, try, 0, func(block []byte) { log = append(log, block...) })
	return log, err
}

// observe reads the logs of the runs in progress, if the server is there, and counts the runs.
func (c *chaos) observe() (all, open int) {
	runs, err := restclient.List[store.Run](c.t.Context(), c.repo.Endpoint, restclient.V1+"/runs", "runs", nil, 0)
	if err != nil {
		return 0, 1
	}
	for _, run := range runs {
		if run.Status == store.Completed {
			continue
		}
		open++
		viewed, _ := restclient.Get[query.Run](c.t.Context(), c.repo.Endpoint, fmt.Sprint(restclient.V1, "/runs/", run.ID))
		for _, job := range viewed.Jobs {
			log, _ := c.storedLog(job.JobID, job.Tries) // The server may be down.
			if job.Conclusion == "" && len(log) > 0 && job.Tries > 0 {
				c.seen[tryOf{job.JobID, job.Tries}] = log
			}
		}
	}
	return len(runs), open
}

func TestChaosLosesNoRunNoLineAndOverlapsNoTries(t *testing.T) {
	testenv.Slow(t)
	// This test is not parallel, because its leases are the shortest.
	server := cluster.New(t, "baton", "--lease=3s", "--max-retries=20", "--quarantine=1s")
	c := &chaos{
		repo:    server.Add("acme/models", chaosWorkflow, nil, "--poll", "1s"),
		t:       t,
		random:  rand.New(rand.NewPCG(*chaosSeed, 0)),
		runners: make([]*cluster.Daemon, 4),
		mending: map[int][]func(){},
		faults:  laptop.Counts{},
		seen:    map[tryOf][]byte{},
	}
	c.disk = filepath.Join(server.Root, "r0")
	testenv.MountSmallDisk(t, c.disk)
	c.repo.Touch("beats/.keep")
	for i := range c.runners {
		c.links = append(c.links, c.repo.Link())
		c.startRunner(i)
	}

	// The faults end once enough jobs have run. The loop goes on until the last of them is mended.
	calm := false
	for turn := 0; !calm || len(c.mending) > 0; turn++ {
		all, open := c.observe()
		enough := jobsPerRun*all >= *chaosJobs
		if enough && open <= 1 && turn > 40 {
			calm = true
		}
		if !calm {
			if turn%3 == 0 && open < 4 && !enough {
				c.trigger()
			}
			if turn%2 == 1 {
				c.strike(turn)
			}
		}
		for _, mend := range c.mending[turn] {
			mend()
		}
		delete(c.mending, turn)
		time.Sleep(200 * time.Millisecond)
	}
	c.repo.Do("repo", "sync", c.repo.FullName)
	c.verify()
}

// verify checks that every run that the server acknowledged has passed, once, and that the faults had an effect.
func (c *chaos) verify() {
	runs := c.repo.Runs()
	pushes := map[string]int{}
	var jobs, retries int
	for _, run := range runs {
		if run.Event == "push" {
			pushes[run.Head.ID]++
		}
		for _, job := range c.repo.Succeeds(run.ID).Jobs {
			jobs++
			retries += job.Tries - 1
			c.verifyLogs(job)
			c.verifyNoOverlap(run.ID, job)
		}
	}

	for _, id := range c.dispatched {
		expect.Equal(c.t, "workflow_dispatch", c.repo.View(id).Event)
	}
	for _, commit := range c.pushed {
		expect.Equal(c.t, 1, pushes[commit])
	}

	c.t.Logf("%d runs, %d jobs, %d retries, %d logs seen in progress", len(runs), jobs, retries, len(c.seen))
	c.t.Logf("faults: %v", c.faults)
	if jobs < *chaosJobs || retries == 0 || len(c.seen) == 0 {
		c.t.Error("that was no chaos")
	}
}

// verifyLogs checks that the last try's log is whole, and that no try has lost a line that the server had shown.
func (c *chaos) verifyLogs(job report.Job) {
	if !strings.HasSuffix(c.repo.LogOf(job, job.Tries), "\n"+sequence(linesPerJob)) {
		c.t.Errorf("the log of job %d is not whole", job.JobID)
	}
	for try := 1; try <= len(job.History); try++ {
		log, err := c.storedLog(job.JobID, try)
		if err != nil || !bytes.HasPrefix(log, c.seen[tryOf{job.JobID, try}]) {
			c.t.Errorf("try %d of job %d lost lines that the server had shown (%v)", try, job.JobID, err)
		}
	}
}

// verifyNoOverlap checks that a job never had two leases at once, and that its tries never ran side by side.
func (c *chaos) verifyNoOverlap(run int64, job report.Job) {
	for i := 1; i < len(job.History); i++ {
		if job.History[i].Started.Before(job.History[i-1].Ended) {
			c.t.Errorf("job %d had two leases at once", job.JobID)
		}
	}

	// Once another try has beaten, an earlier one never does again. The last to beat is the one that counted.
	file := fmt.Sprintf("beats/%d-%s%s", run, job.ID, job.Matrix.Get("n"))
	order := slices.Compact(strings.Fields(c.repo.Read(file)))
	distinct := slices.Compact(slices.Sorted(slices.Values(order)))
	lastCounted := strings.Contains(c.repo.LogOf(job, job.Tries), "@ "+order[len(order)-1])
	if len(order) != len(distinct) || len(order) > job.Tries || !lastCounted {
		c.t.Errorf("the %d tries of job %d ran in the order %v", job.Tries, job.JobID, order)
	}
}
