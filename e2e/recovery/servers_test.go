//go:build unix

package recovery_test

import (
	"baton/internal/storage/database"
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/sample"
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestTwoServersOutliveAKillAndACrashOfPostgreSQL(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const legs, lines = 24, 3000
	first := cluster.Prepare(t, "baton")
	postgres, flags := first.SharedStorage()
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
    steps:
      - run: for turn in killed crashed; do seq %d; echo "awaiting $turn"; until test -e $ROOT/$turn; do sleep 0.05; done; done
  leg:
    runs-on: x
    strategy:
      matrix:
        n: [%s]
    steps:
      - uses: actions/checkout@v5
      - run: echo ${{ strategy.job-index }} >> $ROOT/ran; seq %[1]d; sleep 0.4`, lines, strings.Repeat("0,", legs)),
		testenv.WorkflowFiles("nightly", sample.Scripted("{schedule: [cron: '0 0 1 1 *']}", "true")))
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
		log := second.LogOf(job, 0)
		if job.Tries != 1 || !strings.Contains(log, fmt.Sprintf("\n%d\n%d\n", lines-1, lines)) {
			t.Errorf("%s had %d tries, and a log of %d bytes", job.Name, job.Tries, len(log))
		}
	}
	expect.Equal(t, legs, len(strings.Fields(first.Read("ran"))))
	expect.Equal(t, 0, follower.Exit())
	expect.Equal(t, 2, strings.Count(follower.Output(), "2345\n"))

	// With both servers up, each tick of a schedule starts one run.
	first.Serve()
	db, err := database.OpenPostgres(t.Context(), postgres.URL)
	expect.NoError(t, err)
	defer db.Close()
	for tick := range 3 {
		if _, err := db.Change(t.Context(), `UPDATE schedules SET due_at = $1`, database.At(time.Now())); err != nil {
			t.Fatal(err)
		}
		first.Until("it fires", func() bool { return len(r.Runs()) > tick+1 })
		first.Succeeds(int64(tick + 2))
	}
	expect.Equal(t, 4, len(r.Runs()))
}
