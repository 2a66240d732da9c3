//go:build linux

package diagnosis_test

import (
	"baton/internal/engine/report"
	"baton/internal/sandbox/cgroup"
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/fakeorigin"
	"baton/internal/testenv/laptop"
	"baton/internal/testenv/sample"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// reenact adds one of examples/reenactments to a server.
func reenact(t *testing.T, c *cluster.Cluster, name string) *cluster.Repository {
	t.Helper()
	dir := filepath.Join(testenv.Root(), "examples", "reenactments", name)
	r := c.Add("example/"+name, sample.OneJob("true"), nil)
	expect.NoError(t, os.RemoveAll(filepath.Join(r.Dir, ".github")))
	expect.NoError(t, os.CopyFS(r.Dir, os.DirFS(dir)))
	r.Commit("example [skip ci]", nil)
	return r
}

// causes describes each finding in one line, without the figures that vary from run to run.
func causes(findings []report.Finding) (lines []string) {
	for _, f := range findings {
		summary, _, _ := strings.Cut(f.Summary, ", and its peak")
		lines = append(lines, strings.TrimSuffix(fmt.Sprintf("%d× %s: %s; %s", len(f.Jobs), f.Label(), summary, f.Legs), "; "))
	}
	return lines
}

func TestWheelsReenacted(t *testing.T) {
	testenv.Slow(t)
	testenv.Program(t, "pytest")
	group, err := cgroup.Create("baton-test-wheels", 256<<20, 0)
	if err != nil {
		testenv.Absent(t, "cannot limit memory: "+err.Error())
	}
	expect.NoError(t, group.Destroy())

	c := cluster.Parallel(t, "--lease=8s")
	doomed := c.Runner("doomed", "--env", "BUILD_SECONDS=600")
	id := reenact(t, c, "wheels").Dispatch()
	c.Logged(id, "compiling")
	doomed.Kill()
	c.Runner("spare", "--slots", "2")
	run := c.Ended(id)
	expect.Equal(t, []string{
		"5× code: Step 'Test' failed with exit code 1: " +
			"tests/test_gpu.py::test_matmul_precision failed: assert (0.1 + 0.2) == 0.3",
		"2× out-of-memory: Step 'Test': The kernel killed a process for memory: " +
			"the job's limit is 256 MiB; both legs with workers=64",
	}, causes(run.Findings))
	expect.Text(t, c.Do("explain", "1"),
		"notice: Retried after runner-lost",
		"notice: Step 'Wait for a debugger' failed, and continue-on-error tolerated it",
		"tests/test_gpu.py:6: assert (0.1 + 0.2) == 0.3",
		"2 findings")
	first := run.Jobs[slices.IndexFunc(run.Jobs, func(job report.Job) bool { return job.Name == run.Findings[0].Jobs[0] })]
	expect.Text(t, strings.Split(c.LogOf(first, 0), "\n")[run.Findings[0].LogLine-1], "_ test_matmul_precision _")
}

func TestNightlyReenacted(t *testing.T) {
	testenv.Slow(t)
	testenv.Program(t, "pytest")
	c := cluster.Parallel(t)
	c.Runner("one", "--slots", "8")
	id := reenact(t, c, "nightly").Dispatch()
	c.Until("five legs have failed", func() bool {
		return strings.Count(fmt.Sprint(cluster.Outcomes(c.View(id))), "failure") == 5
	})
	c.As(c.NewToken("write", "maintainer")).Do("runs", "cancel", "1")
	expect.Equal(t, []string{
		"3× code: Step 'Test' failed with exit code 1: " +
			"tests/test_tpu.py::test_all_gather failed: AssertionError: assert ('head' != 'head')",
		"2× code: Step 'Test' failed with exit code 2: " +
			"tests/test_tpu.py failed: ImportError: these tests need a newer runtime; both legs with lib=oldest",
		"3× cancelled: Cancelled by maintainer",
	}, causes(c.Ended(id).Findings))
}

func TestTrainerReenacted(t *testing.T) {
	testenv.Slow(t)
	image := testenv.Image(t)
	c := cluster.Parallel(t)
	s := &laptop.Site{T: t, Dir: c.Root, Env: c.Env}
	testenv.WriteFiles(t, c.Root, map[string]string{"slow.c": sample.SlowAgent})
	s.Run(testenv.Program(t, "musl-gcc"), "-static", "-o", "slow", "slow.c")
	c.Runner("one", "--agent", filepath.Join(c.Root, "slow"))
	r := reenact(t, c, "trainer")
	c.Do("variable", "set", r.FullName, "IMAGE", image)
	withRealAgent := strings.Replace(testenv.ReadFile(t, r.Dir, cluster.Workflow),
		"container: ${{ vars.IMAGE || 'bash:5' }}",
		"container: {image: '${{ vars.IMAGE }}', volumes: ['"+testenv.BuildBaton(t)+":/real:ro']}", 1)
	r.Commit("the real agent [skip ci]", map[string]string{cluster.Workflow: withRealAgent})

	run := c.Ended(r.Dispatch())
	expect.Equal(t, []string{
		"1× code: Step 'Run tests' failed with exit code 1: " +
			"trainer.matches_the_reference_loss failed: 2.31 is not within 0.01 of 2.19",
	}, causes(run.Findings))
	expect.Equal(t, "2.31 is not within 0.01 of 2.19", run.Findings[0].Tests[0].Message)
	expect.Equal(t, 0, len(run.Notices))
	expect.Equal(t, 1, run.Jobs[0].Tries)
}

func TestReleaseReenacted(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	o := fakeorigin.New(t)
	o.Publish("example/builder", fakeorigin.Greeter("built"))
	o.Fault = func(n int, w http.ResponseWriter, r *http.Request, archive []byte) bool {
		if n == 1 {
			fakeorigin.SendPart(w, archive, 1000)
			<-r.Context().Done()
		}
		return n == 1
	}
	c := cluster.Prepare(t, "baton")
	c.Env = append(c.Env, "BATON_STALL_TIMEOUT=2s")
	c.Serve("--offline=false", "--actions-origin", o.URL)
	c.Runner("one", "--slots", "2")
	c.Runner("two", "--slots", "2")
	run := c.Succeeds(reenact(t, c, "release").Dispatch())
	expect.Equal(t, 0, len(run.Findings))
	expect.Equal(t, 4, strings.Count(c.Do("logs", "1"), "] built"))
	expect.Equal(t, 2, o.Count("/archive/"))
	expect.Equal(t, 1, o.Count("bytes=1000-"))
}
