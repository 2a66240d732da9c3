//go:build unix

package database_test

import (
	"baton/internal/storage/database"
	"baton/internal/testenv"
	"baton/internal/testenv/databasetest"
	"baton/internal/testenv/expect"
	"syscall"
	"testing"
	"time"
)

func openPostgres(t *testing.T, url string) database.DB {
	t.Helper()
	return opener(func() (database.DB, error) { return database.OpenPostgres(t.Context(), url) }).must(t)
}

// writeAndReadBack fails unless both the writer and the readers reach the primary.
func writeAndReadBack(t *testing.T, db database.DB, name string) {
	t.Helper()
	_, err := db.Change(t.Context(), `INSERT INTO settings (name, value) VALUES ($1, 'x')`, name)
	expect.NoError(t, err)
	value, err := database.Setting(t.Context(), db, name)
	expect.NoError(t, err)
	expect.Equal(t, "x", value)
}

func TestConnectionsLeaveAPrimaryThatHasBeenMadeReadOnly(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	primary := testenv.StartPostgres(t, "127.0.0.1")
	admin := openPostgres(t, primary.URL)
	standby, both := primary.Replicate()
	db := openPostgres(t, both)
	writeAndReadBack(t, db, "before")
	listening := make(chan error, 1)
	go func() { listening <- db.Listen(t.Context(), func(string) {}) }()
	expect.Eventually(t, "the server has a listener", func() bool {
		found, _ := database.Value[bool](t.Context(), admin, `SELECT TRUE FROM pg_stat_activity WHERE query LIKE 'LISTEN%'`)
		return found
	})

	standby.Promote()
	for _, statement := range []string{`ALTER SYSTEM SET default_transaction_read_only = on`, `SELECT pg_reload_conf()`} {
		_, err := admin.ExecContext(t.Context(), statement)
		expect.NoError(t, err)
	}
	expect.Eventually(t, "the old primary only reads", func() bool {
		readOnly, _ := database.Value[string](t.Context(), db, `SHOW transaction_read_only`)
		return readOnly == "on"
	})

	writeAndReadBack(t, db, "after")
	expect.Text(t, (<-listening).Error(), "no longer the primary")
}

func TestTheWriterLeavesAConnectionThatHasGoneSilent(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	db := openPostgres(t, testenv.StartPostgres(t, "127.0.0.1").URL)
	var backend int
	expect.NoError(t, db.Write(t.Context(), func(tx *database.Tx) error {
		var err error
		backend, err = database.Value[int](t.Context(), tx, `SELECT pg_backend_pid()`)
		return err
	}))

	expect.NoError(t, syscall.Kill(backend, syscall.SIGSTOP))
	t.Cleanup(func() { _ = syscall.Kill(backend, syscall.SIGCONT) })
	db.LimitSilence(2 * time.Second)
	writeAndReadBack(t, db, "after")
}

func TestOnlyTheDatabasesOwnTroubleIsAnOutage(t *testing.T) {
	db := databasetest.Open(t)
	_, refused := db.Change(t.Context(), `INSERT INTO settings (name, value) VALUES ('a', NULL)`)
	fields := func(n *int) []any { return []any{database.JSON(n)} }
	_, undecodable := database.Rows(t.Context(), db, fields, `SELECT '{'`)
	for _, err := range []error{refused, undecodable} {
		if err == nil || database.IsOutage(err) {
			t.Errorf("%v should be the fault of the data", err)
		}
	}
	expect.Equal(t, 0, db.Writes().Failures)

	_, missing := db.Change(t.Context(), `DELETE FROM absent`)
	if !database.IsOutage(missing) || db.Writes().Failures != 1 {
		t.Errorf("%v should have counted as an outage", missing)
	}
}
