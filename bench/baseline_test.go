//go:build unix

package bench

import (
	"baton/internal/testenv"
	"baton/internal/testenv/expect"
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// writeLog writes lines until a file has a size, and holds none of them in memory.
func writeLog(b *testing.B, size int, line func(n int) string, last string) string {
	b.Helper()
	file, err := os.Create(filepath.Join(b.TempDir(), "job.log"))
	if err != nil {
		b.Fatal(err)
	}
	text := bufio.NewWriter(file)
	written := 0
	for n := 0; written < size; n++ {
		length, _ := fmt.Fprintln(text, line(n)) // Flush reports a failure.
		written += length
	}
	fmt.Fprint(text, last)
	expect.NoError(b, text.Flush())
	expect.NoError(b, file.Close())
	return file.Name()
}

func trainingLine(n int) string {
	const format = "step %06d: loss=0.%06d lr=3e-4 grad_norm=1.%04d tokens/s=%d checkpoint=gs://bucket/run"
	return fmt.Sprintf(format, n, n*7919%1e6, n%9973, 40000+n%977)
}

// distinctLine has a shape that no other line has, which is the most work for a sketch.
func distinctLine(n int) string {
	name := strings.Map(func(digit rune) rune { return 'a' + digit - '0' }, fmt.Sprint(n))
	return "tests/models/test_attention.py::TestAttention::test_" + name + " PASSED [ 42%]"
}

// BenchmarkSketch runs a job that passes with and without its sketch, in turns.
// Added-% is the median of the differences within a pair.
func BenchmarkSketch(b *testing.B) {
	printing := func(size int, line func(int) string) func(*testing.B) []string {
		return func(b *testing.B) []string { return []string{"cat " + writeLog(b, scaled(size), line, "")} }
	}
	for _, c := range []struct {
		name  string
		steps func(*testing.B) []string
	}{
		{"one-step", func(*testing.B) []string { return trivial(1) }},
		{"one-step-new-sketch", func(*testing.B) []string { return []string{"echo numpy==$RANDOM"} }},
		{"200-steps", func(*testing.B) []string { return trivial(scaled(200)) }},
		{"100kB-distinct", printing(1e5, distinctLine)},
		{"1MB-distinct", printing(1e6, distinctLine)},
		{"30MB", printing(3e7, trainingLine)},
		{"30MB-distinct", printing(3e7, distinctLine)},
		{"1GB", func(*testing.B) []string {
			return []string{fmt.Sprint("yes ", strings.Repeat("x", 99), " | head -c ", scaled(1e9))}
		}},
	} {
		b.Run(c.name, func(b *testing.B) { compareWithNoSketch(newBed(b, header+job("a", "", c.steps(b)...))) })
	}
}

func compareWithNoSketch(bed *bed) {
	b := bed.b
	var with, without []time.Duration
	var added []float64
	run := func(times *[]time.Duration, flags ...string) {
		took, _ := bed.time(bed.baton, append([]string{"run"}, flags...)...)
		*times = append(*times, took)
	}
	for i := 0; b.Loop(); i++ {
		// Each goes first in turn, since a run removes the logs of older ones.
		if i%2 == 0 {
			run(&with)
			run(&without, "--no-baseline")
		} else {
			run(&without, "--no-baseline")
			run(&with)
		}
		added = append(added, 100*(with[i].Seconds()/without[i].Seconds()-1))
	}
	slices.Sort(added)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(with), "with-ms")
	b.ReportMetric(median(without), "without-ms")
	b.ReportMetric(added[len(added)/2], "added-%")
}

// BenchmarkBaseline1GB explains a log against a baseline, with 1 GB on one side or on the other.
func BenchmarkBaseline1GB(b *testing.B) {
	const failure = "Successfully installed numpy-2.0.0\nAssertionError: boom\n##[error]Process completed with exit code 1.\n"
	for _, c := range []struct {
		name   string
		failed int
		passed int
		line   func(int) string
	}{
		{name: "log", failed: 1e9, passed: 1e6, line: trainingLine},
		{name: "log-distinct", failed: 1e9, passed: 1e6, line: distinctLine},
		{name: "baseline", failed: 1e6, passed: 1e9, line: trainingLine},
		{name: "baseline-distinct", failed: 1e6, passed: 1e9, line: distinctLine},
	} {
		b.Run(c.name, func(b *testing.B) {
			bed := &bed{b: b, dir: b.TempDir(), baton: testenv.BuildBaton(b)}
			stamped := func(n int) string { return "2026-01-02T03:04:05.1234567Z " + c.line(n) }
			failed := writeLog(b, scaled(c.failed), stamped, failure)
			passed := writeLog(b, scaled(c.passed), stamped, "Successfully installed numpy-1.26.4\n")
			var times []time.Duration
			var peak float64
			for b.Loop() {
				const explain = `"$0" explain "$1" --baseline "$2" | grep 'numpy was 1.26.4'`
				took, used := bed.time("bash", "-o", "pipefail", "-c", explain, bed.baton, failed, passed)
				times = append(times, took)
				peak = max(peak, used)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(times), "baton-ms")
			b.ReportMetric(peak, "peak-MB")
		})
	}
}
