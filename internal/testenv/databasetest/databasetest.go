//go:build unix

// Package databasetest gives a test a real database of its own.
package databasetest

import (
	"baton/internal/storage/database"
	"baton/internal/testenv"
	"context"
	"os"
	"path/filepath"
	"testing"
)

// OnPostgres reports whether BATON_TEST_POSTGRES asks for the server's tests to run on PostgreSQL.
func OnPostgres() bool { return os.Getenv("BATON_TEST_POSTGRES") != "" }

// Open returns an empty database at the current schema, and closes it when the test ends.
// It is a SQLite file, or a new PostgreSQL server if OnPostgres says so.
//
// A test that uses testing/synctest must call Open inside its bubble.
func Open(tb testing.TB) database.DB {
	tb.Helper()
	db, err := open(tb)
	if err != nil {
		tb.Fatalf("open a database: %v", err)
	}
	tb.Cleanup(func() {
		if err := db.Close(); err != nil {
			tb.Errorf("close the database: %v", err)
		}
	})
	return db
}

func open(tb testing.TB) (database.DB, error) {
	if OnPostgres() {
		return database.OpenPostgres(context.Background(), testenv.StartPostgres(tb, "127.0.0.1").URL)
	}
	return database.Open(context.Background(), filepath.Join(tb.TempDir(), "baton.db"))
}
