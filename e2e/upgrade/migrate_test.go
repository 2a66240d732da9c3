//go:build unix

package upgrade_test

import (
	"baton/internal/testenv"
	"baton/internal/testenv/clients"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/sample"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestAnInstallationMovesToPostgreSQLAndS3Whole(t *testing.T) {
	testenv.Slow(t)
	cluster.OnlyOnSQLite(t)
	t.Parallel()
	r := formatTwo(t)
	postgres, flags := r.SharedStorage()
	r.Serve("--reset-admin-token", "--retention", "36500")
	r.Do("repo", "set", r.FullName, "--url", r.Dir)
	r.Runner("two")
	r.Succeeds(2)
	other := clients.Add(t, r.Cluster, "acme/other", `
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
		for _, command := range []string{
			"runs list",
			"runs view 1",
			fmt.Sprint("runs view ", id),
			"token list",
			"repo list",
			"secret list acme/models",
			"audit",
		} {
			text += r.Do(append(strings.Fields(command), "--format", "json")...)
		}
		return text + r.Do("logs", fmt.Sprint(id)) + "\nartifact: " + r.Download(other.Actions()+"/artifacts/1/zip")
	}
	before := all()
	move := append([]string{"migrate", "--data", r.Data}, flags...)
	r.Fails(1, "stop the server", move...)
	r.Server.Stop()
	r.Fails(1, "'baton migrate' moves it", "serve", "--data", r.Data, "--database", postgres.URL)
	r.Do(move...)
	r.Fails(1, "all has moved there already", move...)
	r.Fails(1, "has moved to PostgreSQL", "serve", "--data", r.Data)
	expect.NoError(t, os.RemoveAll(filepath.Join(r.Data, "blobs")))
	expect.NoError(t, os.RemoveAll(filepath.Join(r.Data, "mirrors")))
	r.Serve(append(flags, "--reset-admin-token=false")...)
	if after := all(); after != before || !strings.Contains(after, "artifact: PK") {
		t.Errorf("before, %d bytes:\n%.3000s\nafter, %d:\n%.3000s", len(before), before, len(after), after)
	}
	r.Do("runs", "rerun", "1")
	r.Succeeds(1)
	expect.Text(t, r.LogOf(other.Succeeds(other.Dispatch()).Jobs[0], 0), "@found key")
}

func TestTheDatabaseAndTheBlobsCanMoveInEitherOrder(t *testing.T) {
	testenv.Slow(t)
	cluster.OnlyOnSQLite(t)
	t.Parallel()
	for _, blobsFirst := range []bool{true, false} {
		c := cluster.Prepare(t, "baton")
		database := []string{"--database", testenv.StartPostgres(t, cluster.Loopback()).URL}
		blobs := []string{"--blobs", t.TempDir()}
		if blobsFirst {
			c.Serve(blobs...)
		} else {
			c.Serve(database...)
		}
		runner := c.Runner("one")
		id := c.Succeeds(c.Add("acme/models", sample.OneJob("echo @$((6*7))"), nil).Dispatch()).ID
		runner.Kill()
		c.Server.Stop()
		move := slices.Concat([]string{"migrate", "--data", c.Data}, database)
		c.Fails(2, "a folder's absolute path", append(move, "--blobs", "bucket/prefix")...)
		if blobsFirst {
			c.Fails(1, "not the blobs of this database", "serve", "--data", c.Data)
			c.Fails(1, "give the --blobs that it was served with", append(move, "--blobs", t.TempDir())...)
		}
		c.Do(append(move, blobs...)...)
		expect.NoError(t, os.RemoveAll(filepath.Join(c.Data, "blobs")))
		c.Serve(slices.Concat(database, blobs)...)
		expect.Text(t, c.Do("logs", fmt.Sprint(id)), "] @42")
	}
}
