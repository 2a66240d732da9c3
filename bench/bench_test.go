//go:build unix

package bench

import (
	"baton/internal/testenv"
	"baton/internal/testenv/expect"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

const header = "on: push\njobs:\n"

// bed is a git repository with one workflow, and a release build of Baton.
type bed struct {
	b          *testing.B
	dir, baton string
}

func newBed(b *testing.B, workflow string) *bed {
	b.Helper()
	bed := &bed{b: b, dir: b.TempDir(), baton: testenv.BuildBaton(b)}
	b.Setenv("BATON_HOME", b.TempDir())
	testenv.WriteFiles(b, bed.dir, map[string]string{".github/workflows/bench.yml": workflow, "step.sh": "echo ok\n"})
	bed.time("bash", "-c", "git init -q && git add . && git -c user.name=b -c user.email=b@localhost commit -qm bench")
	return bed
}

// time runs a command with its output discarded, and returns its duration and peak memory in MB.
func (bed *bed) time(program string, args ...string) (time.Duration, float64) {
	bed.b.Helper()
	cmd := exec.CommandContext(bed.b.Context(), program, args...)
	var complaints strings.Builder
	cmd.Dir = bed.dir
	cmd.Stderr = &complaints
	start := time.Now()
	if err := cmd.Run(); err != nil {
		bed.b.Fatalf("%s: %v\n%s", cmd, err, &complaints)
	}
	usage, _ := cmd.ProcessState.SysUsage().(*syscall.Rusage)
	peak := float64(usage.Maxrss) / 1e6
	if runtime.GOOS == "linux" { // Linux counts in KiB, and macOS in bytes.
		peak *= 1024
	}
	return time.Since(start), peak
}

// median returns the median of some durations, in milliseconds.
func median(times []time.Duration) float64 {
	slices.Sort(times)
	return times[len(times)/2].Seconds() * 1000
}

// scaled returns a size, or with -short a hundredth of it, which only shows that a benchmark still works.
func scaled(size int) int {
	if testing.Short() {
		return max(size/100, 1)
	}
	return size
}

// job returns the YAML of a job. Keys are more lines for it, and each step is a line of shell.
func job(id, keys string, steps ...string) string {
	const separator = "\n      - run: "
	return "  " + id + ":\n    runs-on: self-hosted\n" + keys + "    steps:" + separator + strings.Join(steps, separator) + "\n"
}

func BenchmarkLog1GB(b *testing.B) {
	bed := newBed(b, header+job("log", "", "yes "+strings.Repeat("x", 99)+fmt.Sprint(" | head -c ", scaled(1e9))))
	var peak float64
	for b.Loop() {
		_, used := bed.time(bed.baton, "run", "-s", "TOKEN=hf_Zk3vQ9xWm27LpTa8RbYc")
		peak = max(peak, used)
	}
	b.ReportMetric(peak, "peak-MB")
}

// BenchmarkExplain1GB reads a log of a training run with tests that print much, and one in which every line looks like an error.
func BenchmarkExplain1GB(b *testing.B) {
	const step = "step 004711: loss=0.123456 lr=3e-4 grad_norm=1.0423 tokens/s=40977 checkpoint=gs://bucket/run\n"
	const failure = "OSError: [Errno 28] No space left on device\n##[error]Process completed with exit code 1.\n"
	for name, lines := range map[string]string{
		"ordinary": strings.Repeat(step, 7) +
			"\x1b[32mtests/test_model.py::test_forward[bfloat16-8] PASSED\x1b[0m [ 42%]\n" +
			"WARNING: Retrying after error: Connection reset by peer\n",
		"alarming": "src/kernel.cc:12:3: warning: no error here\nFAILED to converge, ERROR in train.py\n" +
			"E   RuntimeError: CUDA out of memory\n##[warning]again\n",
	} {
		b.Run(name, func(b *testing.B) {
			bed := newBed(b, "")
			file, err := os.Create(filepath.Join(bed.dir, "job.log"))
			if err != nil {
				b.Fatal(err)
			}
			var block []byte
			for line := range strings.Lines(strings.Repeat(lines, 1000)) {
				block = append(append(block, "2026-01-02T03:04:05.1234567Z "...), line...)
			}
			for size := 0; size < scaled(1e9); size += len(block) {
				_, err = file.Write(block)
				expect.NoError(b, err)
			}
			_, err = file.WriteString(failure)
			expect.NoError(b, err)
			expect.NoError(b, file.Close())

			var times []time.Duration
			var peak float64
			for b.Loop() {
				took, used := bed.time("bash", "-o", "pipefail", "-c", `"$0" explain job.log | grep disk-full`, bed.baton)
				times = append(times, took)
				peak = max(peak, used)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(times), "baton-ms")
			b.ReportMetric(peak, "peak-MB")
		})
	}
}
