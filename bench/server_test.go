//go:build linux

package bench

import (
	"baton/internal/storage/database"
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"context"
	"flag"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

func newCluster(b *testing.B) *cluster.Cluster {
	b.Helper()
	return cluster.New(b, testenv.BuildBaton(b))
}

// addMatrix adds a repository whose runs have that many jobs, for the label that the input `label` names.
func addMatrix(c *cluster.Cluster, legs int) *cluster.Repository {
	values := strings.ReplaceAll(fmt.Sprint(make([]int, legs)), " ", ",")
	return c.Add("acme/matrix", `
on:
  workflow_dispatch:
    inputs:
      label: {}
jobs:
  leg:
    runs-on: ${{ inputs.label }}
    strategy:
      matrix:
        n: `+values+`
    steps:
      - run: echo ok`, nil)
}

// clocks reads what each `echo @$EPOCHREALTIME` has printed.
func clocks(log string) (times []time.Time) {
	for _, match := range regexp.MustCompile(`(?m)^@(\d+)[.,](\d{6})$`).FindAllStringSubmatch(log, -1) {
		micro, _ := strconv.ParseInt(match[1]+match[2], 10, 64) // The pattern allows only digits.
		times = append(times, time.UnixMicro(micro))
	}
	return times
}

func BenchmarkDispatchToFirstStep(b *testing.B) {
	c := newCluster(b)
	c.Runner("one")
	r := c.Add("acme/models", `
on: workflow_dispatch
jobs:
  a:
    runs-on: x
    steps:
      - run: echo @$EPOCHREALTIME`, nil)
	var times []time.Duration
	for b.Loop() {
		sent := time.Now()
		times = append(times, clocks(c.LogOf(c.Succeeds(r.Dispatch()).Jobs[0], 0))[0].Sub(sent))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(times), "median-ms")
}

const oneLine = "2026-01-01T00:00:00.000000Z 1 ok\n"

var (
	fleetSize  = flag.Int("fleet.runners", 1000, "how many runners BenchmarkFleet has")
	fleetLease = flag.Duration("fleet.lease", 20*time.Second, "its server's --lease")
)

// BenchmarkFleet has its runners wait beside 10,000 jobs that none of them may take, and then work through 10,000 that all may.
func BenchmarkFleet(b *testing.B) {
	runs := scaled(40)
	legs := 250
	c := cluster.New(b, testenv.BuildBaton(b), "--lease", fleetLease.String())
	r := addMatrix(c, legs)
	ctx, stop := context.WithCancel(b.Context())
	var puppets sync.WaitGroup
	var done atomic.Int64
	defer puppets.Wait()
	defer stop()
	for i := range scaled(*fleetSize) {
		p := c.Puppet(fmt.Sprint("r", i), "x")
		puppets.Go(func() {
			for {
				job, err := p.Await(ctx)
				if ctx.Err() != nil {
					return
				}
				if err != nil {
					b.Error("a runner failed to poll: ", err)
					return
				}
				if err := p.Succeed(job.Lease, []byte(oneLine)...); err != nil {
					b.Error("a runner failed to report: ", err)
					return
				}
				done.Add(1)
			}
		})
	}
	for range runs {
		r.Dispatch("label=absent")
	}
	rest := *fleetLease / 4 // In this time every runner polls once.
	time.Sleep(time.Second)
	before := cpuOf(b, c)
	time.Sleep(rest)
	waiting := memoryOf(b, c, "VmRSS")
	rested := cpuOf(b, c)
	for b.Loop() {
		done.Store(0)
		var last int64
		for range runs {
			last = r.Dispatch("label=x")
		}
		c.Until("all jobs are done", func() bool { return done.Load() == int64(runs*legs) })
		c.Succeeds(last)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(b.N*runs*legs)/b.Elapsed().Seconds(), "jobs/s")
	b.ReportMetric((cpuOf(b, c)-rested)*1000/float64(b.N*runs*legs), "server-cpu-ms/job")
	b.ReportMetric((rested-before)/rest.Seconds(), "waiting-cores")
	b.ReportMetric(waiting, "waiting-MB")
	b.ReportMetric(memoryOf(b, c, "VmHWM"), "peak-MB")
}

// cpuOf returns the seconds that the server has used.
func cpuOf(b *testing.B, c *cluster.Cluster) float64 {
	b.Helper()
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", c.Server.Process.Pid))
	expect.NoError(b, err)

	// The 14th and 15th fields count ticks.
	const firstField, ticksPerSecond = 13, 100
	var user, system float64
	_, err = fmt.Sscan(strings.Join(strings.Fields(string(stat))[firstField:], " "), &user, &system)
	expect.NoError(b, err)
	return (user + system) / ticksPerSecond
}

// memoryOf returns a field of the server's /proc/PID/status, in MB.
func memoryOf(b *testing.B, c *cluster.Cluster, field string) float64 {
	b.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.Server.Process.Pid))
	if err != nil {
		b.Fatal(err)
	}
	kibibytes, _ := strconv.ParseFloat(regexp.MustCompile(field + `:\s*(\d+)`).FindStringSubmatch(string(status))[1], 64)
	return kibibytes * 1024 / 1e6
}

// BenchmarkClaim times one runner's whole round, from asking for a job to having reported it,
// while the queue stays at one length.
func BenchmarkClaim(b *testing.B) {
	for _, queued := range []int{100, scaled(10_000)} {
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
				times = append(times, time.Since(began))
				if len(times)%legs == 0 {
					r.Dispatch("label=x")
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(times), "median-ms")
		})
	}
}

// BenchmarkRenewals finds how many polls a server can take, from 64 runners that never pause.
func BenchmarkRenewals(b *testing.B) {
	const runners, each = 64, 50
	c := newCluster(b)
	var puppets []*cluster.Puppet
	for i := range runners {
		puppets = append(puppets, c.Puppet(fmt.Sprint("r", i), "x"))
	}
	for b.Loop() {
		var polling errgroup.Group
		for _, p := range puppets {
			polling.Go(func() error {
				for range each {
					if err := p.Renew(); err != nil {
						return err
					}
				}
				return nil
			})
		}
		if err := polling.Wait(); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(b.N*runners*each)/b.Elapsed().Seconds(), "polls/s")
}

// postgresSize returns the bytes of the server's database, or 0 for SQLite.
func postgresSize(b *testing.B, c *cluster.Cluster) int64 {
	if c.PostgresURL == "" {
		return 0
	}
	db, err := database.OpenPostgres(b.Context(), c.PostgresURL)
	expect.NoError(b, err)
	defer db.Close()
	size, err := database.Value[int64](b.Context(), db, `SELECT pg_database_size(current_database())`)
	expect.NoError(b, err)
	return size
}

// BenchmarkRealJobs has a real runner work through a matrix.
func BenchmarkRealJobs(b *testing.B) {
	const legs = 256
	c := newCluster(b)
	c.Runner("one", "--slots", "8")
	r := addMatrix(c, legs)
	var total time.Duration
	empty := postgresSize(b, c)
	for b.Loop() {
		id := r.Dispatch("label=x")
		c.Server.Await(fmt.Sprintf(`"run ended" component=server run=%d `, id))
		run := c.Succeeds(id)
		total += run.Updated.Sub(run.Created.Time)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(b.N*legs)/total.Seconds(), "jobs/s")
	if empty > 0 {
		b.ReportMetric(float64(postgresSize(b, c)-empty)/float64(b.N*legs), "database-B/job")
	}
}
