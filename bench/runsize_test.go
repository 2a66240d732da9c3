//go:build linux

package bench

import (
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/sample"
	"context"
	"fmt"
	"sync"
	"testing"
)

// BenchmarkRunSize measures what each job costs the server, in runs of the same shapes and of two sizes.
func BenchmarkRunSize(b *testing.B) {
	const perCall = 50
	const calls = "on: workflow_dispatch\njobs: {call: {%s, uses: ./.github/workflows/inner.yml}}"
	shapes := []struct{ name, inner string }{
		{"chains", sample.Chain(perCall)},
		{"matrices", "on: workflow_call\njobs: {leg: {runs-on: x, steps: [run: echo], " + sample.Matrix(perCall) + "}}"},
	}
	for _, shape := range shapes {
		for _, jobs := range []int{scaled(1000), scaled(10_000)} {
			b.Run(fmt.Sprint(shape.name, "-", jobs), func(b *testing.B) {
				legs := max(jobs/perCall, 1)
				c := newCluster(b)
				r := c.Add("acme/large", fmt.Sprintf(calls, sample.Matrix(legs)), testenv.WorkflowFiles("inner", shape.inner))
				defer passEveryJob(b, c)()

				cpu := cpuOf(b, c)
				written := c.Server.Written()
				for b.Loop() {
					id := r.Dispatch()
					c.Server.Await(fmt.Sprintf(`"run ended" component=server run=%d .*conclusion=success`, id))
				}
				done := float64(b.N * legs * perCall)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric((cpuOf(b, c)-cpu)*1000/done, "server-cpu-ms/job")
				b.ReportMetric(float64(c.Server.Written()-written)/1000/done, "written-kB/job")
				b.ReportMetric(memoryOf(b, c, "VmHWM"), "peak-MB")
			})
		}
	}
}

// passEveryJob starts runners that pass each job at once, and returns the function that stops them.
func passEveryJob(b *testing.B, c *cluster.Cluster) (stop func()) {
	const runners = 8
	ctx, cancel := context.WithCancel(b.Context())
	var puppets sync.WaitGroup
	for i := range runners {
		p := c.Puppet(fmt.Sprint("r", i), "x")
		puppets.Go(func() {
			for ctx.Err() == nil {
				job, err := p.Await(ctx)
				if err == nil {
					err = p.Succeed(job.Lease, []byte(oneLine)...)
				}
				if err != nil && ctx.Err() == nil {
					b.Error("a runner failed: ", err)
					return
				}
			}
		})
	}
	return func() {
		cancel()
		puppets.Wait()
	}
}
