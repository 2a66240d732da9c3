//go:build linux

package recovery_test

import (
	"baton/internal/protocol/restclient"
	"baton/internal/server/runs/query"
	"baton/internal/server/runs/store"
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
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

const chaosLines = 12

// chaosWorkflow has five jobs. Each attempt notes its every beat in a file that all attempts of its job share,
// from a child that nothing but Baton would stop.
const chaosWorkflow = `
on: [push, workflow_dispatch]
env:
  WORK: |
    echo "@ $RUNNER_TRACKING_ID"
    setsid bash -c 'trap "" PIPE HUP; for i in $(seq 12); do echo $RUNNER_TRACKING_ID >> "$ROOT/beats/$GITHUB_RUN_ID-$0"; seq $((i * 200 - 199)) $((i * 200)); sleep 0.05; done' "$LEG" &
    wait $!
jobs:
  fan:
    runs-on: x
    strategy: {fail-fast: false, matrix: {n: [1, 2, 3, 4]}}
    env: {LEG: 'fan${{ matrix.n }}'}
    steps: [run: 'eval "$WORK"']
  join:
    needs: fan
    runs-on: x
    env: {LEG: join}
    steps: [uses: actions/checkout@v5, run: 'eval "$WORK"']`

// chaos is a cluster that faults keep striking, and what the server has promised so far.
type chaos struct {
	*cluster.Repository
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
	seen map[[2]int64][]byte
}

func (c *chaos) startRunner(i int) {
	c.runners[i] = c.StartRunner(fmt.Sprint("r", i), c.links[i].URL, "--slots", "2")
}

func (c *chaos) trigger() {
	if c.random.IntN(3) == 0 {
		c.Commit("change", nil)
		if c.Call(c.Context(), "POST", restclient.V1+"/repos/"+c.FullName+"/sync", nil, nil) == nil {
			c.pushed = append(c.pushed, c.Git("rev-parse", "HEAD"))
		}
	} else if id, err := c.TryDispatch(); err == nil {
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
	switch runner := c.runners[i]; {
	case kind <= 1 && !runner.Ended():
		runner.Kill()
		fault("runner killed", lasts, func() { c.startRunner(i) })
	case kind == 2:
		runner.Signal(syscall.SIGSTOP)
		fault("runner frozen", lasts, func() { runner.Signal(syscall.SIGCONT) })
	case kind == 3 && !c.Server.Ended():
		c.Server.Kill()
		fault("server killed", 1+lasts/6, func() { c.Serve() })
	case kind == 4:
		c.links[i].Break(true)
		fault("partition", lasts, func() { c.links[i].Break(false) })
	case kind == 5 || kind == 6:
		c.links[i].Break(false)
		c.faults["connections cut"]++
	case kind == 7:
		filler := filepath.Join(c.disk, "filler")
		_ = os.WriteFile(filler, make([]byte, 16<<20), 0o600) // which fails, once the disk is full
		fault("disk filled", lasts, func() { _ = os.Remove(filler) })
	}
}

func (c *chaos) storedLog(job int64, try int) (log []byte, err error) {
	_, err = c.ReadLog(c.Context(), job, try, 0, func(block []byte) { log = append(log, block...) })
	return log, err
}

// observe reads the logs of the runs in progress, if the server is there, and counts the runs.
func (c *chaos) observe() (all, open int) {
	runs, err := restclient.List[store.Run](c.Context(), c.Endpoint, restclient.V1+"/runs", "runs", nil, 0)
	if err != nil {
		return 0, 1
	}
	for _, run := range slices.DeleteFunc(slices.Clone(runs), func(run store.Run) bool {
		return run.Status == store.Completed
	}) {
		open++
		viewed, _ := restclient.Get[query.Run](c.Context(), c.Endpoint, fmt.Sprint(restclient.V1, "/runs/", run.ID))
		for _, job := range viewed.Jobs {
			if log, _ := c.storedLog(job.JobID, job.Attempts); job.Conclusion == "" && len(log) > 0 && job.Attempts > 0 {
				c.seen[[2]int64{job.JobID, int64(job.Attempts)}] = log
			}
		}
	}
	return len(runs), open
}

func TestChaosLosesNoRunNoLineAndOverlapsNoAttempts(t *testing.T) {
	testenv.Slow(t)
	// Not parallel: its leases are short.
	server := cluster.New(t, "baton", "--lease=3s", "--max-retries=20", "--quarantine=1s")
	c := &chaos{
		Repository: server.Add("acme/models", chaosWorkflow, nil, "--poll", "1s"),
		t:          t,
		random:     rand.New(rand.NewPCG(*chaosSeed, 0)),
		runners:    make([]*cluster.Daemon, 4),
		mending:    map[int][]func(){},
		faults:     map[string]int{},
		seen:       map[[2]int64][]byte{},
	}
	c.disk = smallDisk(t, server, "r0")
	c.Touch("beats/.keep")
	for i := range c.runners {
		c.links = append(c.links, c.Link())
		c.startRunner(i)
	}
	for turn, calm := 0, false; !calm || len(c.mending) > 0; turn++ {
		all, open := c.observe()
		calm = calm || 5*all >= *chaosJobs && open <= 1 && turn > 40
		if !calm {
			if turn%3 == 0 && open < 4 && 5*all < *chaosJobs {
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
	c.Do("repo", "sync", c.FullName)
	c.verify()
}

func (c *chaos) verify() {
	runs := c.Runs()
	pushes := map[string]int{}
	jobs := 0
	retries := 0
	for _, row := range runs {
		if row.Event == "push" {
			pushes[row.Head.ID]++
		}
		for _, job := range c.Succeeds(row.ID).Jobs {
			jobs = jobs + 1
			retries = retries + job.Attempts - 1
			last := c.LogOf(job, job.Attempts)
			if !strings.HasSuffix(last, "\n"+sequence(200*chaosLines)) {
				c.t.Errorf("the log of job %d is not whole", job.JobID)
			}
			for try, attempt := range job.History {
				if log, err := c.storedLog(job.JobID, try+1); err != nil || !bytes.HasPrefix(log, c.seen[[2]int64{job.JobID, int64(try + 1)}]) {
					c.t.Errorf("try %d of job %d lost lines that the server had shown (%v)", try+1, job.JobID, err)
				}
				if try > 0 && attempt.Started.Before(job.History[try-1].Ended) {
					c.t.Errorf("job %d had two leases at once", job.JobID)
				}
			}
			// Once another attempt has beaten, an earlier one never does again; and the last to beat is the one that counted.
			beats := slices.Compact(strings.Fields(c.Read(fmt.Sprintf("beats/%d-%s%s", row.ID, job.ID, job.Matrix.Get("n")))))
			if len(beats) != len(slices.Compact(slices.Sorted(slices.Values(beats)))) || len(beats) > job.Attempts || !strings.Contains(last, "@ "+beats[len(beats)-1]) {
				c.t.Errorf("the %d attempts of job %d ran in the order %v", job.Attempts, job.JobID, beats)
			}
		}
	}
	for _, id := range c.dispatched {
		expect.Equal(c.t, "workflow_dispatch", c.View(id).Event)
	}
	for _, commit := range c.pushed {
		expect.Equal(c.t, 1, pushes[commit])
	}
	c.t.Logf("%d runs, %d jobs, %d retries, %d logs seen in progress; faults: %v", len(runs), jobs, retries, len(c.seen), c.faults)
	if jobs < *chaosJobs || retries == 0 || len(c.seen) == 0 {
		c.t.Error("that was no chaos")
	}
}
