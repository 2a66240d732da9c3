//go:build unix

package server_test

import (
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/sample"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// restoredCopy backs a running server up, and serves the backup.
func restoredCopy(t *testing.T, c *cluster.Cluster, flags ...string) *cluster.Cluster {
	t.Helper()
	restored := cluster.Prepare(t, "baton")
	file := filepath.Join(restored.Root, "backup.tar.gz")
	c.Do(append([]string{"backup", file, "--data", c.Data}, flags...)...)
	restored.Do("restore", file, "--data", restored.Data)
	restored.Token = c.Token
	if flags == nil {
		restored.Fails(1, "start with --forget-secrets", "serve", "--data", restored.Data)
		expect.NoError(t, os.Link(filepath.Join(c.Data, "secret-key"), filepath.Join(restored.Data, "secret-key")))
	}
	restored.Serve()
	return restored
}

func TestABackupOfARunningServerRestoresWhole(t *testing.T) {
	testenv.Slow(t)
	cluster.OnlyOnSQLite(t)
	c := cluster.Parallel(t)
	c.Runner("one")
	const workflow = `
on:
  workflow_dispatch:
    inputs:
      n: {}
jobs:
  a:
    runs-on: ${{ inputs.n }}
    steps:
      - uses: actions/checkout@v5
      - run: seq 100000; test "$(cat file)" = "${{ secrets.KEY }}"`
	r := c.Add("acme/models", workflow, map[string]string{"file": "hunter2"})
	c.Feed("hunter2", "secret", "set", "acme", "KEY")
	done := c.Succeeds(r.Dispatch("n=x"))
	queued := r.Dispatch("n=later")
	restored := restoredCopy(t, c)
	expect.NoError(t, os.RemoveAll(r.Dir))
	expect.Equal(t, c.Do("runs", "view", "1", "--format", "json"), restored.Do("runs", "view", "1", "--format", "json"))
	expect.Equal(t, c.LogOf(done.Jobs[0], 0), restored.LogOf(done.Jobs[0], 0))
	restored.Start("later", []string{"BATON_TOKEN=" + c.RunnerToken()}, "runner", "--labels", "later")
	restored.Succeeds(queued)

	c.Fails(1, "is not empty", "restore", filepath.Join(restored.Root, "backup.tar.gz"), "--data", c.Data)
	whole := restored.Read("backup.tar.gz")
	expect.NoError(t, os.WriteFile(filepath.Join(c.Root, "cut.tar.gz"), []byte(whole[:len(whole)-10]), 0o600))
	c.Fails(1, "may be damaged", "restore", "cut.tar.gz", "--data", "new")
	left, _ := os.ReadDir(filepath.Join(c.Root, "new"))
	expect.Equal(t, 0, len(left))
}

func TestOldRunsGoWithTheirLogsAndNewerDataIsRefused(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	c.Runner("one")
	r := c.Add("acme/models", sample.OneJob("seq 10000"), nil)
	c.Succeeds(r.Dispatch())
	c.Succeeds(r.Dispatch())
	logs := func() int {
		found, _ := filepath.Glob(filepath.Join(c.Data, "blobs", "logs", "*"))
		return len(found)
	}
	c.Until("both logs are blobs", func() bool { return logs() == 2 })
	c.Fails(1, "another server is using", "serve", "--data", c.Data)
	c.Server.Stop()
	c.EditDatabase(`UPDATE runs SET updated_at = $1 WHERE id = 1`, time.Now().AddDate(0, 0, -91).UnixMilli())
	c.Serve()
	c.Until("the old run is gone", func() bool { return logs() == 1 })
	expect.Equal(t, 1, len(r.Runs()))
	expect.Equal(t, 2, r.Runs()[0].ID)

	c.Server.Kill()
	c.EditDatabase(`INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, TRUE)`)
	c.Fails(1, "it is in format 999, from a newer Baton", "serve", "--data", c.Data)
}
