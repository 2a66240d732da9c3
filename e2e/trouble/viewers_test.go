//go:build unix

package trouble_test

import (
	"baton/internal/engine/result"
	"baton/internal/protocol/restclient"
	"baton/internal/protocol/rpc"
	"baton/internal/server/runs/query"
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/fakegithub"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
)

// patientLease lets a puppet hold a job without renewing it.
const patientLease = "--lease=10m"

// addViewed adds a repository whose one job has some legs, for the label x.
func addViewed(c *cluster.Cluster, legs int) *cluster.Repository {
	values := make([]string, legs)
	for i := range values {
		values[i] = fmt.Sprint(i)
	}
	const workflow = "on: workflow_dispatch\njobs: {leg: {runs-on: x, strategy: {matrix: {n: [%s]}}, steps: [run: echo]}}\n"
	return c.Add("acme/viewed", fmt.Sprintf(workflow, strings.Join(values, ",")), nil)
}

func storedLine(text string) []byte { return []byte("2026-01-01T00:00:00.000000Z 1 " + text + "\n") }

// passWith has a puppet take a job, and pass it with a log and some steps.
func passWith(t *testing.T, p *cluster.Puppet, log []byte, steps []result.Step) {
	t.Helper()
	outcome, err := json.Marshal(result.Job{Conclusion: result.Success, Steps: steps})
	expect.NoError(t, err)
	_, err = p.Report(t.Context(), &rpc.ReportRequest{Lease: p.Take().Lease, Log: log, Job: outcome})
	expect.NoError(t, err)
}

// printMuch has a puppet take a job, and report a log in pieces of some size. It returns the job's lease and the log's size.
func printMuch(t *testing.T, p *cluster.Puppet, pieces, pieceSize int) (lease, size int64) {
	t.Helper()
	line := storedLine(strings.Repeat("x", 97))
	piece := bytes.Repeat(line, pieceSize/len(line))
	lease = p.Take().Lease
	for range pieces {
		answer, err := p.Report(t.Context(), &rpc.ReportRequest{Lease: lease, LogOffset: size, Log: piece})
		expect.NoError(t, err)
		size = answer.LogSize
	}
	return lease, size
}

// sizeOf reads the answer to a GET request, and returns only its size.
func sizeOf(c *cluster.Cluster, path string) (int64, error) {
	request, err := http.NewRequestWithContext(c.Context(), http.MethodGet, c.URL+path, nil)
	if err != nil {
		return 0, err
	}
	request.Header.Set("Authorization", "Bearer "+c.Token)
	response, err := c.Transport.RoundTrip(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	return io.Copy(io.Discard, response.Body)
}

// stallAfter sends the head of a request, with some more headers. It then neither sends nor reads.
func stallAfter(c *cluster.Cluster, route, headers string) {
	c.Helper()
	conn, err := new(net.Dialer).DialContext(c.Context(), "tcp", strings.TrimPrefix(c.URL, "http://"))
	expect.NoError(c, err)
	c.Cleanup(func() { _ = conn.Close() })
	_, err = fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: baton\r\nAuthorization: Bearer %s\r\n%s\r\n", route, c.Token, headers)
	expect.NoError(c, err)
}

func TestViewersOfARunWithHugeSummaries(t *testing.T) {
	const jobs, summaries, summarySize = 6, 20, 1 << 20
	c, bystander := serve(t, patientLease)
	id := addViewed(c, jobs+1).Dispatch()
	p := c.Puppet("puppet", "x")
	summary := strings.Repeat("word ", summarySize/5)
	for i := range jobs {
		passWith(t, p, storedLine(fmt.Sprint("done ", i)), slices.Repeat([]result.Step{{Summary: summary}}, summaries))
	}

	var followers []*cluster.Daemon
	for i := range 8 {
		followers = append(followers, c.Start(fmt.Sprint("follower", i), nil, "logs", "-f", fmt.Sprint(id)))
	}
	// The released client and scripts read the whole run.
	whole := fmt.Sprint(restclient.V1, "/runs/", id)
	var reading errgroup.Group
	for range 3 {
		reading.Go(func() error {
			size, err := sizeOf(c, whole)
			if err == nil && size < int64(jobs*summaries*len(summary)) {
				return fmt.Errorf("the whole run has only %d bytes", size)
			}
			return err
		})
	}
	for range 8 {
		stallAfter(c, "GET "+whole, "")
	}
	bystander.Passes()
	expect.NoError(t, reading.Wait())

	page := c.Get(fmt.Sprint("/acme/viewed/actions/runs/", id)).Body
	expect.Equal(t, 1, strings.Count(page, `<article class="markdown`))
	more := regexp.MustCompile(`href="([^"]*/summaries\?skip=1)"`).FindStringSubmatch(page)[1]
	expect.Text(t, c.Get(more).Body, "word word", "/summaries?skip=2")

	passWith(t, p, storedLine("the last"), nil)
	for _, follower := range followers {
		expect.Equal(t, 0, follower.Exit())
		expect.Text(t, follower.Output(), "done 0", "the last")
	}
}

func TestTheSummariesOfAnEarlierReleaseAreMoved(t *testing.T) {
	c, _ := serve(t, patientLease)
	id := addViewed(c, 1).Dispatch()
	passWith(t, c.Puppet("puppet", "x"), nil, nil)
	c.Server.Kill()
	const old = `{"conclusion":"success","steps":[{"number":1},{"number":2,"summary":"**old**"}]}`
	c.EditDatabase(`UPDATE leases SET result = $1`, old)
	c.EditDatabase(`INSERT INTO results_with_summaries SELECT id FROM leases`)
	c.Serve()

	job := c.View(id).Jobs[0]
	expect.Equal(t, []result.Step{{Number: 1}, {Number: 2, Summary: "**old**"}}, job.Steps)
	expect.Text(t, c.Get(fmt.Sprint(restclient.V1, "/jobs/", job.JobID)).Body, `"summary":"**old**"`)
	expect.Text(t, c.Get(fmt.Sprint(restclient.V1, "/runs/", id, "?view=outline")).Body, "!**old**")
	expect.Text(t, c.Get(fmt.Sprint("/acme/viewed/actions/runs/", id)).Body, "<strong>old</strong>")
}

func TestRunnersThatReportMuchAtOnce(t *testing.T) {
	const runners, summaries = 12, 15
	c, bystander := serve(t, patientLease)
	id := addViewed(c, runners).Dispatch()
	steps := slices.Repeat([]result.Step{{Summary: strings.Repeat("x", 1<<20)}}, summaries)
	outcome, err := json.Marshal(result.Job{Conclusion: result.Success, Steps: steps})
	expect.NoError(t, err)

	var reports []func() error
	for i := range runners {
		p := c.Puppet(fmt.Sprint("puppet", i), "x")
		request := &rpc.ReportRequest{Lease: p.Take().Lease, Job: outcome}
		reports = append(reports, func() error {
			_, err := p.Report(t.Context(), request)
			return err
		})
	}
	var reporting errgroup.Group
	for _, report := range reports {
		reporting.Go(report)
	}
	bystander.Passes()
	expect.NoError(t, reporting.Wait())
	expect.Text(t, c.Do("runs", "view", fmt.Sprint(id)), fmt.Sprint(runners, " succeeded"))
}

func TestALargeRunIsFollowedByItsChanges(t *testing.T) {
	const jobs = 120
	c, bystander := serve(t, patientLease)
	id := addViewed(c, jobs).Dispatch()
	run := fmt.Sprint(id)
	p := c.Puppet("puppet", "x")
	passWith(t, p, storedLine("<0>"), nil)
	all := c.Start("all", nil, "logs", "-f", run)
	one := c.Start("one", nil, "logs", "-f", run, "--job", "leg (100)")
	watch := c.Start("watch", nil, "runs", "watch", run)
	all.Await("<0>")
	watch.Await(`leg \(0\)\] success`)

	// A follower gets what has changed, and nothing else.
	route := fmt.Sprint(restclient.V1, "/runs/", id)
	outline, err := restclient.Get[query.Followed](t.Context(), c.Endpoint, route+"?view=outline")
	expect.NoError(t, err)
	passWith(t, p, storedLine("<1>"), nil)
	changes := c.Get(fmt.Sprint(route, "/changes?cursor=", *outline.Cursor)).Body
	expect.Text(t, changes, "leg (1)", `"conclusion":"success"`, "!leg (0)", "!leg (3)")

	// Together these results are more than an outline keeps.
	steps := slices.Repeat([]result.Step{{Name: strings.Repeat("n", 1000), Conclusion: result.Success}}, 50)
	for i := 2; i < jobs-1; i++ {
		passWith(t, p, storedLine(fmt.Sprintf("<%d>", i)), steps)
	}
	page := "/acme/viewed/actions/runs/" + run
	tag := regexp.MustCompile(`data-tag="(\w+)"`).FindStringSubmatch(c.Get(page).Body)[1]
	refresh := func() int { return c.Request(http.MethodGet, page, "", "Baton-Refresh", "1", "Baton-Seen", tag).Status }
	expect.Equal(t, http.StatusNoContent, refresh())
	bystander.Passes()

	passWith(t, p, storedLine(fmt.Sprintf("<%d>", jobs-1)), steps)
	expect.Equal(t, http.StatusOK, refresh())
	expect.Equal(t, []int{0, 0, 0}, []int{all.Exit(), one.Exit(), watch.Exit()})
	for i := range jobs {
		expect.Equal(t, 1, strings.Count(all.Output(), fmt.Sprintf("<%d>", i)))
	}
	expect.Equal(t, "<100>", strings.TrimSpace(one.Output()))
	expect.Text(t, watch.Output(), "120 succeeded")
	for _, job := range c.View(id).Jobs[2:] {
		expect.Equal(t, len(steps), len(job.Steps))
	}
}

func TestPeersThatStallAreDropped(t *testing.T) {
	const readers, senders = 200, 10
	c, bystander := serve(t, patientLease, "--stall-timeout=3s")
	id := addViewed(c, 1).Dispatch()
	_, size := printMuch(t, c.Puppet("puppet", "x"), 3, rpc.MaxLogChunk)
	job := c.View(id).Jobs[0].JobID
	log := fmt.Sprintf("%s/jobs/%d/log", restclient.V1, job)
	signed := c.Get(fmt.Sprintf("/api/v3/repos/acme/viewed/actions/jobs/%d/logs", job)).Header.Get("Location")
	routes := []string{
		log,
		fmt.Sprintf("/acme/viewed/actions/runs/%d/job/%d/log.txt", id, job),
		fmt.Sprintf("/acme/viewed/actions/runs/%d/job/%d/follow", id, job),
		strings.TrimPrefix(signed, c.URL),
	}
	for i := range readers {
		stallAfter(c, "GET "+routes[i%len(routes)], "")
	}
	for range senders {
		stallAfter(c.As(c.RunnerToken()), "POST /"+rpc.RunnerServiceName+"/Report",
			"Content-Type: application/proto\r\nContent-Length: 1000\r\n")
	}

	bystander.Passes()
	read, err := sizeOf(c, log)
	expect.NoError(t, err)
	expect.Equal(t, size, read)
	c.Until("all are dropped", func() bool { return strings.Count(c.Server.Output(), "dropped a peer") >= readers+senders })
}

func TestLogsWhileTheBlobStoreRefuses(t *testing.T) {
	const pieces = 60
	c, bystander := serve(t, patientLease)
	testenv.WriteFiles(t, c.Data, map[string]string{"blobs/logs": "No folder can be made here."})
	id := addViewed(c, 1).Dispatch()
	p := c.Puppet("puppet", "x")
	lease, size := printMuch(t, p, pieces, 1<<20)
	_, err := p.Report(t.Context(), &rpc.ReportRequest{Lease: lease, LogOffset: size, Job: []byte(`{"conclusion": "success"}`)})
	expect.NoError(t, err)
	log := fmt.Sprintf("%s/jobs/%d/log", restclient.V1, c.Succeeds(id).Jobs[0].JobID)
	isWhole := func() {
		read, err := sizeOf(c, log)
		expect.NoError(t, err)
		expect.Equal(t, size, read)
	}

	bystander.Passes()
	isWhole()
	complaint := fmt.Sprintf(`"a log stays in the database for now" component=server run=%d `, id)
	c.Server.Await(complaint)
	if tries := strings.Count(c.Server.Output(), complaint); tries > pieces/3 {
		t.Errorf("the server tried %d times to pack the log", tries)
	}

	expect.NoError(t, os.Remove(filepath.Join(c.Data, "blobs", "logs")))
	restart(c)
	c.Until("the log is packed to its end", func() bool {
		last, _ := filepath.Glob(filepath.Join(c.Data, "blobs", "logs", "*", "*", fmt.Sprintf("*-%d.zst", size)))
		return len(last) > 0
	})
	isWhole()
}

func TestChecksThatFailHoldUpNoOthers(t *testing.T) {
	c, bystander := serve(t)
	const workflow = "on: workflow_dispatch\njobs: {only: {runs-on: absent, steps: [run: echo]}}\n"
	r := c.Add(fakegithub.Repository, workflow, nil)
	hub := fakegithub.New(t, r.Dir)
	app := fmt.Sprintf(`{"url": %q, "app_id": %d, "private_key": %q}`, hub.URL, fakegithub.AppID, hub.PrivateKey())
	expect.Equal(t, true, c.Request(http.MethodPut, restclient.V1+"/forges/github", app).Status < http.StatusBadRequest)
	c.Do("repo", "set", r.FullName, "--forge", "github")
	awaitChecks := func(count int) {
		c.Until(fmt.Sprint("the forge has ", count, " checks"), func() (has bool) {
			hub.With(func(s *fakegithub.State) { has = len(s.Checks) >= count })
			return has
		})
	}
	damaged := r.Dispatch()
	refused := r.Dispatch()
	awaitChecks(2)

	// From now on one check cannot be described, and the forge fails at each change of the other.
	hub.With(func(s *fakegithub.State) {
		s.Trouble = func(r *http.Request) fakegithub.Trouble {
			if r.Method == http.MethodPatch {
				return fakegithub.Down
			}
			return fakegithub.None
		}
	})
	c.Do("runs", "cancel", fmt.Sprint(damaged))
	c.Do("runs", "cancel", fmt.Sprint(refused))
	c.Server.Kill()
	c.EditDatabase(`UPDATE jobs SET fault = 'damaged' WHERE run_id = $1`, damaged)
	c.EditDatabase(`UPDATE checks SET due_at = 1, tries = 0`)
	c.Serve()

	r.Dispatch()
	awaitChecks(3)
	bystander.Passes()
	c.Server.Await(fmt.Sprintf(`"a check will be tried again" component=server run=%d .*describe it`, damaged))
	c.Server.Await(fmt.Sprintf(`"a check will be tried again" component=server run=%d .*it answered 5`, refused))
}
