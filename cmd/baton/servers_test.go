//go:build unix

package main

import (
	"baton/internal/storage/database"
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// sharedStorage starts PostgreSQL and S3, and returns the flags for them.
func sharedStorage(t *testing.T, c *cluster.Cluster) (*testenv.Postgres, []string) {
	postgres := testenv.StartPostgres(t, cluster.Loopback())
	c.Env = append(c.Env, "AWS_ACCESS_KEY_ID="+testenv.S3KeyID, "AWS_SECRET_ACCESS_KEY="+testenv.S3Secret)
	return postgres, []string{"--database", postgres.URL, "--blobs", testenv.StartS3(t, cluster.Loopback())}
}

func TestTwoServersOutliveAKillAndACrashOfPostgreSQL(t *testing.T) {
	t.Parallel()
	const legs, lines = 24, 3000
	first := cluster.Prepare(t, "baton")
	postgres, flags := sharedStorage(t, first)
	first.Serve(flags...)
	second := first.Sibling("second")
	first.Fails(1, "needs the same key", append([]string{"serve", "--data", "third", "--listen", "127.0.0.1:0"}, flags...)...)
	first.Fails(1, "every server needs the same --blobs", "serve", "--data", "third", "--database", postgres.URL)
	first.Fails(2, "put that URL in BATON_DATABASE", "serve", "--database", "postgres://baton:hunter22@127.0.0.1:1/baton")
	balanced := first.As(first.Token)
	balanced.URL = first.Link(second).URL
	for i := range 3 {
		first.StartRunner(fmt.Sprint("r", i), balanced.URL, "--slots", "2")
	}
	r := first.Add("acme/models", fmt.Sprintf(`
on: workflow_dispatch
jobs:
  long:
    runs-on: x
    steps: [run: 'for turn in killed crashed; do seq %d; echo "awaiting $turn"; until test -e $ROOT/$turn; do sleep 0.05; done; done']
  leg:
    runs-on: x
    strategy: {matrix: {n: [%s]}}
    steps: [uses: actions/checkout@v5, run: 'echo ${{ strategy.job-index }} >> $ROOT/ran; seq %[1]d; sleep 0.4']`, lines, strings.Repeat("0,", legs)),
		workflowFiles("nightly", scripted("{schedule: [cron: '0 0 1 1 *']}", "true")))
	id := r.Dispatch()
	second.Logged(id, "awaiting killed")
	follower := balanced.Start("follower", nil, "logs", fmt.Sprint(id), "--job", "long", "-f")
	follower.Await("awaiting killed")
	ran := func(n int) {
		first.Until("jobs run", func() bool { return len(strings.Fields(first.Read("ran"))) >= n })
	}
	ran(legs / 4)
	first.Server.Kill()
	first.Touch("killed")
	follower.Await("awaiting crashed")
	ran(legs / 2)
	postgres.Crash()
	first.Touch("crashed")
	for _, job := range second.Succeeds(id).Jobs {
		if log := second.LogOf(job, 0); job.Attempts != 1 || !strings.Contains(log, fmt.Sprintf("\n%d\n%d\n", lines-1, lines)) {
			t.Errorf("%s had %d attempts, and a log of %d bytes", job.Name, job.Attempts, len(log))
		}
	}
	expectEqual(t, []int{legs, 0, 2}, []int{len(strings.Fields(first.Read("ran"))), follower.Exit(), strings.Count(follower.Output(), "2345\n")})

	first.Serve()
	db, err := database.OpenPostgres(t.Context(), postgres.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	for tick := range 3 {
		if _, err := db.Change(t.Context(), `UPDATE schedules SET due_at = $1`, database.At(time.Now())); err != nil {
			t.Fatal(err)
		}
		first.Until("it fires", func() bool { return len(r.Runs()) > tick+1 })
		first.Succeeds(int64(tick + 2))
	}
	expectEqual(t, 4, len(r.Runs()))
}

func TestAnInstallationMovesToPostgreSQLAndS3Whole(t *testing.T) {
	t.Parallel()
	r := formatTwo(t)
	postgres, flags := sharedStorage(t, r.Cluster)
	r.Serve("--reset-admin-token", "--retention", "36500")
	r.Do("repo", "set", r.FullName, "--url", r.Dir)
	r.Runner("two")
	r.Succeeds(2)
	other := withClients(t, r.Cluster, "acme/other", `
on: workflow_dispatch
jobs:
  a:
    runs-on: x
    steps:
      - run: seq 100000 | tee numbers
      - uses: $/js
        with:
          script: |
            await artifact.uploadArtifact('numbers', ['numbers'], '.')
            core.info('@found ' + await cache.restoreCache(['numbers'], 'key'))
            await cache.saveCache(['numbers'], 'key')`)
	id := other.Succeeds(other.Dispatch()).ID
	all := func() (text string) {
		for _, command := range []string{"runs list", "runs view 1", fmt.Sprint("runs view ", id), "token list", "repo list", "secret list acme/models", "audit"} {
			text += r.Do(append(strings.Fields(command), "--format", "json")...)
		}
		zip := r.Request(http.MethodGet, r.Request(http.MethodGet, other.Actions()+"/artifacts/1/zip", "").Header.Get("Location"), "")
		return fmt.Sprint(text, r.Do("logs", fmt.Sprint(id)), zip.Status, zip.Body)
	}
	before := all()
	move := append([]string{"migrate", "--data", r.Data}, flags...)
	r.Fails(1, "stop the server", move...)
	r.Server.Signal(syscall.SIGTERM)
	r.Server.Exit()
	r.Fails(1, "'baton migrate' moves it", "serve", "--data", r.Data, "--database", postgres.URL)
	r.Do(move...)
	r.Fails(1, "all has moved there already", move...)
	r.Fails(1, "has moved to PostgreSQL", "serve", "--data", r.Data)
	if err := cmp.Or(os.RemoveAll(filepath.Join(r.Data, "blobs")), os.RemoveAll(filepath.Join(r.Data, "mirrors"))); err != nil {
		t.Fatal(err)
	}
	r.Serve(append(flags, "--reset-admin-token=false")...)
	if after := all(); after != before || !strings.Contains(after, "200PK") {
		t.Errorf("before, %d bytes:\n%.3000s\nafter, %d:\n%.3000s", len(before), before, len(after), after)
	}
	r.Do("runs", "rerun", "1")
	r.Succeeds(1)
	expectText(t, r.LogOf(other.Succeeds(other.Dispatch()).Jobs[0], 0), "@found key")
}

func TestTheDatabaseAndTheBlobsCanMoveInEitherOrder(t *testing.T) {
	t.Parallel()
	for _, blobsFirst := range []bool{true, false} {
		c := cluster.Prepare(t, "baton")
		database := []string{"--database", testenv.StartPostgres(t, cluster.Loopback()).URL}
		blobs := []string{"--blobs", t.TempDir()}
		c.Serve(map[bool][]string{true: blobs, false: database}[blobsFirst]...)
		runner := c.Runner("one")
		id := c.Succeeds(c.Add("acme/models", oneJob("echo @$((6*7))"), nil).Dispatch()).ID
		runner.Kill()
		c.Server.Signal(syscall.SIGTERM)
		c.Server.Exit()
		move := slices.Concat([]string{"migrate", "--data", c.Data}, database)
		c.Fails(2, "a folder's absolute path", append(move, "--blobs", "bucket/prefix")...)
		if blobsFirst {
			c.Fails(1, "not the blobs of this database", "serve", "--data", c.Data)
			c.Fails(1, "give the --blobs that it was served with", append(move, "--blobs", t.TempDir())...)
		}
		c.Do(append(move, blobs...)...)
		if err := os.RemoveAll(filepath.Join(c.Data, "blobs")); err != nil {
			t.Fatal(err)
		}
		c.Serve(slices.Concat(database, blobs)...)
		expectText(t, c.Do("logs", fmt.Sprint(id)), "] @42")
	}
}
