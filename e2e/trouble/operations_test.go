//go:build linux

package trouble_test

import (
	"baton/internal/storage/database"
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
)

func TestTheServerFollowsAFailover(t *testing.T) {
	c := cluster.Capped(t)
	primary := testenv.StartPostgres(t, cluster.Loopback())
	standby, both := primary.Replicate()
	c.Serve("--database", both)
	bystander := c.AddBystander(nil)
	c.Runner("one")
	neighbourPasses := startNeighbour(c)

	primary.SwitchOver(standby)
	bystander.Passes()
	neighbourPasses()
}

func TestRetentionKeepsARunThatIsRunAgainDuringTheSweep(t *testing.T) {
	c := cluster.Capped(t)
	url := testenv.StartPostgres(t, cluster.Loopback()).URL
	c.Serve("--database", url)
	bystander := c.AddBystander(nil)
	r := c.Add("acme/old", dispatched+"  a: {if: false, "+echoes+"}", nil)
	first, again, last := r.Dispatch(), r.Dispatch(), r.Dispatch()
	isGone := func(id int64) bool { return c.Get(fmt.Sprint(r.Actions(), "/runs/", id)).Status == http.StatusNotFound }

	// The sweep of the next start finds all three. The lock then holds it up at the first one's artifacts.
	c.Server.Kill()
	conn, err := pgx.Connect(t.Context(), url)
	expect.NoError(t, err)
	defer conn.Close(t.Context())
	_, err = conn.Exec(t.Context(), `UPDATE runs SET updated_at = id`)
	expect.NoError(t, err)
	_, err = conn.Exec(t.Context(), `BEGIN; LOCK TABLE artifacts`)
	expect.NoError(t, err)
	c.Serve()
	c.Until("the sweep has begun", func() bool { return isGone(first) })

	c.Do("runs", "rerun", fmt.Sprint(again))
	awaitEnd(r, again)
	_, err = conn.Exec(t.Context(), `COMMIT`)
	expect.NoError(t, err)
	c.Until("the sweep has ended", func() bool { return isGone(last) })
	expect.Equal(t, 2, c.View(again).Attempt)
	bystander.Passes()
}

// awaitProblem waits until /readyz names a problem, and checks that a metric shows it too.
func awaitProblem(c *cluster.Cluster, problem, metric string) {
	c.Helper()
	c.Until("/readyz says: "+problem, func() bool {
		answer := c.As("").Get("/readyz")
		return answer.Status == http.StatusServiceUnavailable && strings.Contains(answer.Body, problem)
	})
	health := c.As("").Get("/healthz")
	expect.Equal(c, http.StatusOK, health.Status)
	expect.Text(c, health.Body, problem)
	if metrics := c.Get("/metrics").Body; !regexp.MustCompile(metric).MatchString(metrics) {
		c.Errorf("no metric matches %s:\n%s", metric, metrics)
	}
}

func awaitReadiness(c *cluster.Cluster) {
	c.Helper()
	c.Until("the server is ready", func() bool {
		answer := c.As("").Get("/readyz")
		return answer.Status == http.StatusOK && answer.Body == "ok\n"
	})
}

func openServersDatabase(t *testing.T, c *cluster.Cluster) database.DB {
	t.Helper()
	db, err := database.Open(t.Context(), filepath.Join(c.Data, "server.db"))
	expect.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func TestAStuckWriterShows(t *testing.T) {
	cluster.OnlyOnSQLite(t)
	c, bystander := serve(t)
	awaitReadiness(c)
	expect.NoError(t, openServersDatabase(t, c).Write(t.Context(), func(*database.Tx) error {
		awaitProblem(c, "a write to the database has waited for", `(?m)^baton_database_write_wait_seconds ([5-9]|\d\d)`)
		return nil
	}))
	awaitReadiness(c)
	bystander.Passes()
}

func TestAFailingLoopShowsAndStopsNoOther(t *testing.T) {
	cluster.OnlyOnSQLite(t)
	c, bystander := serve(t)
	db := openServersDatabase(t, c)
	rename := func(from, to string) {
		_, err := db.ExecContext(t.Context(), `ALTER TABLE schedules RENAME COLUMN `+from+` TO `+to)
		expect.NoError(t, err)
	}
	rename("due_at", "away")
	awaitProblem(c, "firing schedules has been failing for", `baton_loop_failing_seconds\{loop="firing schedules"\} [1-9]`)
	bystander.Passes()
	rename("away", "due_at")
	awaitReadiness(c)
}

func TestAFullDiskShows(t *testing.T) {
	c := cluster.Capped(t)
	testenv.MountSmallDisk(t, c.Data)
	c.Serve()
	bystander := c.AddBystander(nil)
	awaitReadiness(c)

	filler := filepath.Join(c.Data, "filler")
	if err := os.WriteFile(filler, make([]byte, 16<<20), 0o600); err == nil {
		t.Fatal("the disk has room left")
	}
	awaitProblem(c, "the disk of the data folder is full", `baton_disk_free_bytes\{folder="data"\} 0\n`)
	expect.NoError(t, os.Remove(filler))
	bystander.Passes()
	awaitReadiness(c)
}
