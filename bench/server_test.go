//go:build linux

package bench

import (
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"context"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func newCluster(b *testing.B) *cluster.Cluster {
	b.Helper()
	return cluster.New(b, testenv.BuildBaton(b))
}

// addMatrix adds a repository whose runs have that many jobs, for the label that the input `label` names.
func addMatrix(c *cluster.Cluster, legs int) *cluster.Repository {
	values := strings.ReplaceAll(fmt.Sprint(make([]int, legs)), " ", ",")
	return c.Add("acme/matrix", "on: {workflow_dispatch: {inputs: {label: {}}}}\njobs:\n  leg: {runs-on: '${{ inputs.label }}', strategy: {matrix: {n: "+values+"}}, steps: [run: echo ok]}", nil)
}

func BenchmarkDispatchToFirstStep(b *testing.B) {
	c := newCluster(b)
	c.Runner("one")
	r := c.Add("acme/models", "on: workflow_dispatch\njobs: {a: {runs-on: x, steps: [run: 'echo @$EPOCHREALTIME']}}", nil)
	var times []time.Duration
	for b.Loop() {
		sent := time.Now()
		_, clock, _ := strings.Cut(c.LogOf(c.Succeeds(r.Dispatch()).Jobs[0], 0), "\n@")
		seconds, err := strconv.ParseFloat(strings.TrimSpace(clock), 64)
		if err != nil {
			b.Fatal(err)
		}
		times = append(times, time.UnixMicro(int64(seconds*1e6)).Sub(sent))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(times), "median-ms")
}

const oneLine = "2026-01-01T00:00:00.000000Z 1 ok\n"

// BenchmarkFleet has 1,000 runners wait beside 10,000 jobs that none of them may take, and then work through 10,000 that all may.
func BenchmarkFleet(b *testing.B) {
	const runners, runs, legs = 1000, 40, 250
	c := newCluster(b)
	r := addMatrix(c, legs)
	ctx, stop := context.WithCancel(b.Context())
	var puppets sync.WaitGroup
	var done atomic.Int64
	defer puppets.Wait()
	defer stop()
	for i := range runners {
		p := c.Puppet(fmt.Sprint("r", i), "x")
		puppets.Go(func() {
			for job, err := p.Await(ctx); ctx.Err() == nil; job, err = p.Await(ctx) {
				if err != nil || p.Succeed(job.Lease, []byte(oneLine)...) != nil {
					b.Error("a runner failed: ", err)
					return
				}
				done.Add(1)
			}
		})
	}
	for range runs {
		r.Dispatch("label=absent")
	}
	time.Sleep(11 * time.Second) // two rounds of polls
	waiting := memoryOf(b, c, "VmRSS")
	for b.Loop() {
		done.Store(0)
		var last int64
		for range runs {
			last = r.Dispatch("label=x")
		}
		c.Until("all jobs are done", func() bool { return done.Load() == runs*legs })
		c.Succeeds(last)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(b.N*runs*legs)/b.Elapsed().Seconds(), "jobs/s")
	b.ReportMetric(waiting, "waiting-MB")
	b.ReportMetric(memoryOf(b, c, "VmHWM"), "peak-MB")
}

func memoryOf(b *testing.B, c *cluster.Cluster, field string) float64 {
	b.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.Server.Process.Pid))
	if err != nil {
		b.Fatal(err)
	}
	kibibytes, _ := strconv.ParseFloat(regexp.MustCompile(field + `:\s*(\d+)`).FindStringSubmatch(string(status))[1], 64)
	return kibibytes * 1024 / 1e6
}

// BenchmarkClaim times one runner's whole round, from asking for a job to having reported it, while the queue stays at one length.
func BenchmarkClaim(b *testing.B) {
	for _, queued := range []int{100, 10_000} {
		b.Run(fmt.Sprint(queued, "-queued"), func(b *testing.B) {
			const legs = 50
			c := newCluster(b)
			r := addMatrix(c, legs)
			for range queued / legs {
				r.Dispatch("label=x")
			}
			p := c.Puppet("one", "x")
			var times []time.Duration
			for b.Loop() {
				began := time.Now()
				if err := p.Succeed(p.Take().Lease, []byte(oneLine)...); err != nil {
					b.Fatal(err)
				}
				if times = append(times, time.Since(began)); len(times)%legs == 0 {
					r.Dispatch("label=x")
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(times), "median-ms")
		})
	}
}

// BenchmarkRealJobs has a real runner work through a matrix.
func BenchmarkRealJobs(b *testing.B) {
	const legs = 256
	c := newCluster(b)
	c.Runner("one", "--slots", "8")
	r := addMatrix(c, legs)
	var total time.Duration
	for b.Loop() {
		id := r.Dispatch("label=x")
		c.Server.Await(fmt.Sprintf(`"run ended" component=server run=%d `, id))
		run := c.Succeeds(id)
		total += run.Updated.Sub(run.Created.Time)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(b.N*legs)/total.Seconds(), "jobs/s")
}
