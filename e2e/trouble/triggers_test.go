//go:build unix

package trouble_test

import (
	"baton/internal/engine/result"
	"baton/internal/protocol/restclient"
	"baton/internal/server/runs/store"
	"baton/internal/server/triggers"
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/sample"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// silentOrigin is a site that takes requests, and does not answer them until it is mended. Then it knows no repository.
type silentOrigin struct {
	url      string
	requests atomic.Int64
	mended   atomic.Bool
}

func newSilentOrigin(t *testing.T) *silentOrigin {
	o := &silentOrigin{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		o.requests.Add(1)
		if o.mended.Load() {
			http.NotFound(w, r)
			return
		}
		select {
		case <-r.Context().Done():
		case <-t.Context().Done():
		}
	}))
	t.Cleanup(server.Close)
	o.url = server.URL
	return o
}

// serveWithSilentOrigin starts a server whose called workflows come from a silent origin.
func serveWithSilentOrigin(t *testing.T) (*cluster.Cluster, cluster.Bystander, *silentOrigin) {
	c := cluster.Capped(t)
	origin := newSilentOrigin(t)
	c.Env = append(c.Env, "BATON_OFFLINE=", "BATON_STALL_TIMEOUT=1h")
	c.Serve("--actions-origin", origin.url)
	return c, c.AddBystander(nil), origin
}

func callingElsewhere(on string) string {
	return "on: " + on + "\njobs: {call: {uses: far/away/.github/workflows/w.yml@v1}}\n"
}

// deliveriesOf lists a repository's deliveries, the newest first.
func deliveriesOf(r *cluster.Repository) []triggers.Delivery {
	r.Helper()
	route := restclient.V1 + "/repos/" + r.FullName + "/deliveries"
	all, err := restclient.List[triggers.Delivery](r.Context(), r.Endpoint, route, "deliveries", nil, 0)
	expect.NoError(r, err)
	return all
}

// awaitRun waits for a repository's first run of an event.
func awaitRun(r *cluster.Repository, event string) (found store.Run) {
	r.Helper()
	r.Until(r.FullName+" has a run of "+event, func() bool {
		return slices.ContainsFunc(r.Runs(), func(run store.Run) bool {
			found = run
			return run.Event == event
		})
	})
	return found
}

// randomPath returns a path that PostgreSQL cannot compress, and whose every part fits a file system.
func randomPath(size int) string {
	var path strings.Builder
	for path.Len() < size {
		path.WriteString(rand.Text() + rand.Text() + rand.Text() + "/")
	}
	return path.String() + "end"
}

func TestAnOriginThatNeverAnswersDelaysNoOtherRepository(t *testing.T) {
	c, bystander, origin := serveWithSilentOrigin(t)
	const events = "{push: {}, schedule: [cron: '0 0 1 1 *'], workflow_run: {workflows: [first], types: [requested]}}"
	first := testenv.WorkflowFiles("first", "name: first\n"+sample.Scripted("push", "true"))
	stuck := c.Add("acme/stuck", callingElsewhere(strings.Replace(events, "push: {}, ", "", 1)), first)
	healthy := c.Add("acme/healthy", sample.Scripted(events, "true"), first, "--poll", "1s")
	c.Do("repo", "set", c.Add("acme/unreachable", "", nil).FullName, "--url", origin.url+"/a/b.git", "--poll", "1s")

	stuck.Commit("second", nil)
	stuck.Sync()
	c.Server.Stop()
	c.EditDatabase(`UPDATE schedules SET due_at = workflow_id`) // The stuck repository's tick comes first.
	c.Serve()
	awaitRun(healthy, "schedule")
	healthy.Commit("second", nil)
	awaitRun(healthy, "push")
	awaitRun(healthy, "workflow_run")
	bystander.Passes()

	expect.Equal(t, 1, len(stuck.Runs()))
	expect.Text(t, c.Do("repo", "deliveries", stuck.FullName), "schedule", "workflow_run")
}

func TestAnEventDuringWhichTheServerKeepsDyingIsSetAside(t *testing.T) {
	c, bystander, origin := serveWithSilentOrigin(t)
	r := c.Add("acme/fatal", callingElsewhere("{push: {}, schedule: [cron: '0 0 1 1 *']}"), nil, "--poll", "1s")
	// startsTry starts the server, and returns when the event is being handled.
	startsTry := func() {
		before := origin.requests.Load()
		c.Serve()
		c.Until("the event is being handled", func() bool { return origin.requests.Load() > before })
	}
	r.Commit("second", nil)
	for range 4 { // An ordinary stop counts for nothing.
		c.Server.Stop()
		startsTry()
	}
	for range 2 {
		c.Server.Kill()
		startsTry()
	}
	restart(c)
	number := c.Server.Await(`delivery set aside.* delivery=(\d+) repository=acme/fatal`)[1]
	expect.Text(t, c.Do("repo", "deliveries", r.FullName, "--stuck"), "set aside: the server died")
	expect.Text(t, c.Get("/metrics").Body, "baton_deliveries_stuck 1")
	bystander.Passes()

	origin.mended.Store(true)
	c.Do("repo", "retry-delivery", r.FullName, number)
	awaitRun(r, "push")
	c.Fails(1, "no delivery "+number, "repo", "retry-delivery", r.FullName, number)

	origin.mended.Store(false)
	c.Server.Stop()
	c.EditDatabase(`UPDATE schedules SET due_at = 1`)
	startsTry()
	c.Do("repo", "drop-delivery", r.FullName, fmt.Sprint(deliveriesOf(r)[0].ID))
	expect.Equal(t, triggers.Dropped, deliveriesOf(r)[0].State)
	expect.Equal(t, 1, len(r.Runs()))
}

func TestATickThatWasStoredAYearAheadComesBack(t *testing.T) {
	c, bystander := serve(t)
	c.Add("acme/nightly", sample.Scripted("{schedule: [cron: '0 3 * * *']}", "true"), nil)
	c.Server.Stop()
	c.EditDatabase(`UPDATE schedules SET due_at = $1`, time.Now().AddDate(1, 0, 0).UnixMilli())
	c.Serve()
	c.Server.Await("tick taken back.* repository=acme/nightly")
	bystander.Passes()
	c.Server.Stop()
	c.EditDatabase(`UPDATE schedules SET due_at = due_at WHERE due_at < $1`, time.Now().Add(25*time.Hour).UnixMilli())
}

func TestLongNamesStopNoOtherRefOnPostgres(t *testing.T) {
	c := cluster.Capped(t)
	c.Serve("--database", testenv.StartPostgres(t, cluster.Loopback()).URL)
	bystander := c.AddBystander(nil)
	r := c.Add("acme/long", sample.Scripted("{push: {branches: [main]}}", "true"), nil)

	var minutes []string
	for _, letter := range randomPath(6000) {
		minutes = append(minutes, fmt.Sprint(letter%60))
	}
	cron := strings.Join(minutes, ",") + " * * * *"
	r.Git("branch", randomPath(3000))
	testenv.WriteFiles(t, r.Dir, testenv.WorkflowFiles("cron", sample.Scripted("{schedule: [cron: '"+cron+"']}", "true")))
	r.Git("add", "--all")
	longFile := ".github/workflows/" + strings.ReplaceAll(randomPath(3000), "/", "") + ".yml"
	r.Git("update-index", "--add", "--cacheinfo", "100644,"+r.Git("rev-parse", "HEAD:"+cluster.Workflow)+","+longFile)
	r.Git("commit", "-qm", "long names")

	var verdicts strings.Builder
	for _, run := range r.Sync() {
		verdicts.WriteString(c.Do("runs", "view", fmt.Sprint(run.ID)))
	}
	expect.Equal(t, 3, len(r.Runs()))
	expect.Text(t, verdicts.String(), "the path of a workflow may have 500 bytes", "time zone may have 1000 bytes")
	expect.Equal(t, 0, len(r.Sync()))
	expect.Equal(t, 0, len(deliveriesOf(r)))
	bystander.Passes()
}

func TestACommitWithTooManyOrTooLargeWorkflowsFailsByName(t *testing.T) {
	c, bystander := serve(t)
	r := c.Add("acme/huge", sample.Scripted("push", "true"), nil)
	push := func(count int, text string) []store.Run {
		files := map[string]string{}
		for i := range count {
			files[fmt.Sprintf(".github/workflows/%d.yml", i)] = text
		}
		r.Git("rm", "-rq", ".github")
		r.Commit("many", files)
		return r.Sync()
	}

	runs := push(1001, sample.Scripted("push", "true"))
	expect.Equal(t, 1, len(runs))
	expect.Text(t, c.Do("runs", "view", fmt.Sprint(runs[0].ID)), "may have 1000 files")

	// Each of these files takes about 40 MB once it is parsed.
	step := "run: '${{ 1" + strings.Repeat("||1", 40) + " }}',"
	dense := "on: push\njobs: {a: {runs-on: x, steps: [" + strings.Repeat(step, 7000) + "]}}"
	runs = push(5, dense)
	expect.Equal(t, 5, len(runs))
	expect.Equal(t, result.Failure, runs[4].Conclusion)
	expect.Text(t, c.Do("runs", "view", fmt.Sprint(runs[4].ID)), "128 MiB")

	wide := `{"event_type": "e", "client_payload": {"a": [` + strings.Repeat("1,", 500_000) + `1]}}`
	expect.Text(t, c.Request(http.MethodPost, restclient.V3+"/repos/acme/huge/dispatches", wide).Body, "50000 JSON values")
	bystander.Passes()
}
