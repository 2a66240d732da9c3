//go:build unix

package cluster

import (
	"baton/internal/storage/database"
	"baton/internal/testenv"
	"os"
	"path/filepath"
	"testing"
)

// onPostgres reports whether every new cluster gets a PostgreSQL server in place of SQLite.
func onPostgres() bool { return os.Getenv("BATON_TEST_POSTGRES") != "" }

// OnlyOnSQLite leaves a test out when the suite runs on PostgreSQL. It is for tests of the data folder's own database.
func OnlyOnSQLite(tb testing.TB) {
	tb.Helper()
	if onPostgres() {
		tb.Skip("it is about SQLite, and BATON_TEST_POSTGRES is set")
	}
}

// SharedStorage starts PostgreSQL and S3, and returns the flags that make a server use them.
func (c *Cluster) SharedStorage() (*testenv.Postgres, []string) {
	postgres := testenv.StartPostgres(c, Loopback())
	blobs := testenv.StartS3(c, Loopback())
	c.Env = append(c.Env, "AWS_ACCESS_KEY_ID="+testenv.S3KeyID, "AWS_SECRET_ACCESS_KEY="+testenv.S3Secret)
	return postgres, []string{"--database", postgres.URL, "--blobs", blobs}
}

// EditDatabase changes the data of a server that has stopped, as the passing of time would. The statement must change a row.
func (c *Cluster) EditDatabase(statement string, args ...any) {
	c.Helper()
	db, err := c.openDatabase()
	if err != nil {
		c.Fatal(err)
	}
	defer db.Close()

	changed, err := db.Change(c.Context(), statement, args...)
	if err != nil {
		c.Fatal(err)
	}
	if !changed {
		c.Fatal("nothing changed: ", statement)
	}
}

func (c *Cluster) openDatabase() (database.DB, error) {
	if c.PostgresURL != "" {
		return database.OpenPostgres(c.Context(), c.PostgresURL)
	}
	return database.Open(c.Context(), filepath.Join(c.Data, "server.db"))
}
