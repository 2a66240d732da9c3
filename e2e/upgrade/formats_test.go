//go:build unix

package upgrade_test

import (
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"database/sql"
	"fmt"
	"path/filepath"
	"testing"
)

// formatThree lays out the data folder of a released server, on which the job has passed once and is queued again.
func formatThree(t *testing.T) *cluster.Repository {
	r := loadDump(t, 3)
	testenv.WriteFiles(t, r.Dir, testenv.WorkflowFiles("ci", testenv.ReadFile(t, "testdata", "format-3.yml")))
	r.Git("init", "-qb", "main")
	r.Commit("first", map[string]string{"version": "1"})
	return r
}

func TestAServerOfFormat3StartsToKeepPasses(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	r := formatThree(t)
	r.Serve("--reset-admin-token", "--retention", "36500")
	r.Do("repo", "set", r.FullName, "--url", r.Dir)
	expect.Equal(t, 0, len(r.Sync()))
	expect.Text(t, r.Do("logs", "1"), "numpy==1")
	r.Runner("two")
	r.Succeeds(2)
	r.Commit("break", map[string]string{"version": "9"})
	expect.Equal(t, "[numpy was 1, and is now 9]", cluster.Changes(r.Ended(r.Sync()[0].ID)))
}

// loadDump lays out a data folder from the dump of an earlier format. The repository that it mirrored is still empty.
// The dump names a commit, so the workflow beside it in testdata must not change by a byte.
func loadDump(t *testing.T, format int) *cluster.Repository {
	cluster.OnlyOnSQLite(t)
	c := cluster.Prepare(t, "baton")
	testenv.WriteFiles(t, c.Data, map[string]string{"secret-key": fmt.Sprintf("%064d\n", format)})
	dump := testenv.ReadFile(t, "testdata", fmt.Sprintf("format-%d.sql", format))
	db, err := sql.Open("sqlite", filepath.Join(c.Data, "server.db"))
	expect.NoError(t, err)
	_, err = db.ExecContext(t.Context(), dump)
	expect.NoError(t, err)
	expect.NoError(t, db.Close())

	c.Env = append(c.Env, "GIT_AUTHOR_DATE=2026-01-01T00:00:00Z", "GIT_COMMITTER_DATE=2026-01-01T00:00:00Z")
	return &cluster.Repository{Cluster: c, FullName: "acme/models", Dir: filepath.Join(c.Root, "origin")}
}

// formatTwo lays out the data folder that a release left, and the repository that it mirrored.
func formatTwo(t *testing.T) *cluster.Repository {
	r := loadDump(t, 2)
	testenv.WriteFiles(t, r.Dir, testenv.WorkflowFiles("ci", testenv.ReadFile(t, "testdata", "format-2.yml")))
	r.Git("init", "-qb", "main")
	r.Commit("first", nil)
	r.Git("tag", "v1")
	return r
}

func TestAServerOfFormat2OpensWholeAndCarriesOn(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	r := formatTwo(t)
	r.Serve("--reset-admin-token", "--retention", "36500")
	r.Do("repo", "set", r.FullName, "--url", r.Dir)
	expect.Equal(t, 0, len(r.Sync()))
	expect.Text(t, r.Do("logs", "1"), "kept")
	expect.Text(t, r.Do("runs", "list", "--branch", "v1"), "success", "!queued")
	expect.Text(t, r.Do("runs", "list", "--branch", "main"), "queued", "!success")
	r.Runner("two")
	r.Succeeds(2)
	r.Do("runs", "rerun", "1")
	expect.Equal(t, 2, r.Succeeds(1).Attempt)
	expect.Equal(t, int64(3), r.Succeeds(r.Dispatch()).Number)
}
