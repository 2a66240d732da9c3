//go:build unix

package upgrade_test

import (
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/sample"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// formatThree lays out the data folder of a released server, on which the job has passed once and is queued again.
func formatThree(t *testing.T) *cluster.Repository {
	r := released(t, 3)
	testenv.WriteFiles(t, r.Dir, testenv.WorkflowFiles("ci", sample.Installing))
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

// released lays out the data folder that the release of a format left. The repository that it mirrored is still empty.
func released(t *testing.T, format int) *cluster.Repository {
	c := cluster.Prepare(t, "baton")
	testenv.WriteFiles(t, c.Data, map[string]string{"secret-key": fmt.Sprintf("%064d\n", format)})
	dump, err := os.ReadFile(filepath.Join("testdata", fmt.Sprintf("format-%d.sql", format)))
	if err != nil {
		t.Fatal(err)
	}
	db, err := sql.Open("sqlite", filepath.Join(c.Data, "server.db"))
	if err != nil {
		t.Fatal(err)
	}
	_, err = db.ExecContext(t.Context(), string(dump))
	if err := errors.Join(err, db.Close()); err != nil {
		t.Fatal(err)
	}
	c.Env = append(c.Env, "GIT_AUTHOR_DATE=2026-01-01T00:00:00Z", "GIT_COMMITTER_DATE=2026-01-01T00:00:00Z")
	return &cluster.Repository{Cluster: c, FullName: "acme/models", Dir: filepath.Join(c.Root, "origin")}
}

// formatTwo lays out the data folder that a release left, and the repository that it mirrored.
func formatTwo(t *testing.T) *cluster.Repository {
	r := released(t, 2)
	testenv.WriteFiles(t, r.Dir, testenv.WorkflowFiles("ci", `on: workflow_dispatch
jobs: {a: {runs-on: x, steps: [uses: actions/checkout@v5, run: "echo ${{ vars.V }}; test ${{ secrets.S }} = hunter22"]}}`))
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
