//go:build linux

package bench

import (
	"baton/internal/protocol/restclient"
	"baton/internal/protocol/rpc"
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"
)

var (
	followersWindow = flag.Duration("followers.window", 30*time.Second, "how long BenchmarkFollowers measures each kind")
	followersServer = flag.String("followers.baton", "", "the program that it measures, in place of a new build")
)

// followedRun is a large run in which one job prints, while the others pass one after the other.
type followedRun struct {
	*cluster.Cluster
	id, printingJob int64
	printer, passer *cluster.Puppet
	lease, logSize  int64
}

func startFollowedRun(b *testing.B, baton string, jobs int) *followedRun {
	legs := min(jobs, 250)
	workflow := "on: workflow_dispatch\njobs:\n"
	for i := range jobs / legs {
		values := strings.ReplaceAll(fmt.Sprint(make([]int, legs)), " ", ",")
		workflow += fmt.Sprintf("  j%d: {runs-on: x, strategy: {matrix: {n: %s}}, steps: [run: echo]}\n", i, values)
	}
	c := cluster.New(b, baton, "--lease=1h")
	r := &followedRun{Cluster: c, id: c.Add("acme/large", workflow, nil).Dispatch()}
	r.printer = c.Puppet("printer", "x")
	r.passer = c.Puppet("passer", "x")
	r.lease = r.printer.Take().Lease
	for _, job := range c.View(r.id).Jobs {
		if job.Tries > 0 {
			r.printingJob = job.JobID
		}
	}
	return r
}

// cores changes the run for a while, and returns how many cores the server has used meanwhile.
// In each second ten lines are printed, and one job passes.
func (r *followedRun) cores(b *testing.B, window time.Duration) float64 {
	before := cpuOf(b, r.Cluster)
	began := time.Now()
	ticks := time.NewTicker(100 * time.Millisecond)
	defer ticks.Stop()
	for tick := 0; time.Since(began) < window; tick++ {
		<-ticks.C
		line := &rpc.ReportRequest{Lease: r.lease, LogOffset: r.logSize, Log: []byte(oneLine)}
		answer, err := r.printer.Report(b.Context(), line)
		expect.NoError(b, err)
		r.logSize = answer.LogSize
		if tick%10 == 0 {
			expect.NoError(b, r.passer.Succeed(r.passer.Take().Lease, []byte(oneLine)...))
		}
	}
	return (cpuOf(b, r.Cluster) - before) / time.Since(began).Seconds()
}

// get returns an answer's header and body. Both are empty once ctx has ended.
func (r *followedRun) get(ctx context.Context, path string, header http.Header) (http.Header, string) {
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, r.URL+path, nil) // The address is valid.
	request.Header = header
	request.Header.Set("Authorization", "Bearer "+r.Token)
	response, err := r.Transport.RoundTrip(request)
	if err != nil {
		return nil, ""
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body) // A stream ends with ctx.
	return response.Header, string(body)
}

func (r *followedRun) page() string { return fmt.Sprint("/acme/large/actions/runs/", r.id) }

// keepPageOpen does what the script of a run's page does.
func (r *followedRun) keepPageOpen(ctx context.Context) {
	tagOf := regexp.MustCompile(`data-tag="(\w+)"`)
	for tag := ""; ctx.Err() == nil; time.Sleep(1500 * time.Millisecond) {
		_, html := r.get(ctx, r.page(), http.Header{"Baton-Refresh": {"1"}, "Baton-Seen": {tag}})
		if found := tagOf.FindStringSubmatch(html); found != nil {
			tag = found[1]
		}
	}
}

// pollWholeRun does what the released `baton runs watch` does.
func (r *followedRun) pollWholeRun(ctx context.Context) {
	for tag := ""; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		header, _ := r.get(ctx, fmt.Sprint(restclient.V1, "/runs/", r.id), http.Header{"If-None-Match": {tag}})
		tag = header.Get("ETag")
	}
}

// command returns a follower that is a command of Baton's.
func (r *followedRun) command(args ...string) func(context.Context) {
	return func(ctx context.Context) {
		follower := r.Start("follower", nil, append(args, fmt.Sprint(r.id))...)
		<-ctx.Done()
		follower.Kill()
	}
}

// BenchmarkFollowers reports what one follower of each kind adds to the server's use of CPU, in thousandths of a core.
// The first reading of the run, which every follower needs once, is left out.
func BenchmarkFollowers(b *testing.B) {
	baton := *followersServer
	if baton == "" {
		baton = testenv.BuildBaton(b)
	}
	window := *followersWindow / time.Duration(100/scaled(100))
	for _, jobs := range []int{scaled(1000), scaled(10_000)} {
		b.Run(fmt.Sprint(jobs, "-jobs"), func(b *testing.B) {
			for b.Loop() {
				r := startFollowedRun(b, baton, jobs)
				alone := r.cores(b, window)
				b.ReportMetric(1000*alone, "alone-mcores")
				for name, follow := range map[string]func(context.Context){
					"logs":     r.command("logs", "-f"),
					"logs-job": r.command("logs", "-f", "--job", fmt.Sprint(r.printingJob)),
					"watch":    r.command("runs", "watch"),
					"run-page": r.keepPageOpen,
					"released": r.pollWholeRun,
					"job-page": func(ctx context.Context) {
						r.get(ctx, fmt.Sprint(r.page(), "/job/", r.printingJob, "/follow"), http.Header{})
					},
				} {
					ctx, stop := context.WithCancel(b.Context())
					var following sync.WaitGroup
					following.Go(func() { follow(ctx) })
					time.Sleep(window / 10)
					b.ReportMetric(1000*(r.cores(b, window)-alone), name+"-mcores")
					stop()
					following.Wait()
				}
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}
