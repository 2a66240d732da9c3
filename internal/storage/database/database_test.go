//go:build unix

package database_test

import (
	"baton/internal/storage/cache"
	"baton/internal/storage/database"
	"baton/internal/testenv"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/pressly/goose/v3"
)

type opener func() (database.DB, error)

func TestSuite(t *testing.T) {
	for name, prepare := range map[string]func(*testing.T) opener{
		"SQLite": func(t *testing.T) opener {
			path := filepath.Join(t.TempDir(), "odd #name?.db")
			return func() (database.DB, error) { return database.OpenDurable(t.Context(), path) }
		},
		"PostgreSQL": func(t *testing.T) opener {
			testenv.Slow(t)
			url := testenv.StartPostgres(t, "127.0.0.1").URL
			return func() (database.DB, error) { return database.OpenPostgres(t.Context(), url) }
		},
		"PgBouncer": func(t *testing.T) opener {
			testenv.Slow(t)
			url := testenv.StartPostgres(t, "127.0.0.1").Pooled()
			return func() (database.DB, error) { return database.OpenPostgres(t.Context(), url) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			open := prepare(t)
			t.Run("a failed transaction takes none of its batch along", func(t *testing.T) { testBatches(t, open) })
			t.Run("writers take turns", func(t *testing.T) { testTurns(t, open) })
			t.Run("text sorts by its bytes", func(t *testing.T) { testText(t, open) })
			t.Run("data survives, and a newer format is refused", func(t *testing.T) { testReopening(t, open) })
		})
	}
}

func (open opener) must(t *testing.T) database.DB {
	t.Helper()
	db, err := open()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// testTurns would lose an update if a transaction of one process could come between another's read and its write.
func testTurns(t *testing.T, open opener) {
	increment := func(tx *database.Tx) error {
		n, err := database.Value[int](t.Context(), tx, `SELECT value FROM counters WHERE name = 'turns'`)
		if err != nil {
			return err
		}
		tx.Exec(`INSERT INTO counters (name, value) VALUES ('turns', $1) ON CONFLICT (name) DO UPDATE SET value = $1`, n+1)
		return nil
	}

	var writers sync.WaitGroup
	both := []database.DB{open.must(t), open.must(t)}
	for i := range 8 {
		writers.Go(func() {
			for range 25 {
				if err := both[i%2].Write(t.Context(), increment); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	if n, err := database.Value[int](t.Context(), both[0], `SELECT value FROM counters WHERE name = 'turns'`); n != 200 {
		t.Error(n, err)
	}
}

func testText(t *testing.T, open opener) {
	db := open.must(t)
	names := []string{"B", "a b", "a.c", "ab", "z\x00\xff"}
	for _, name := range names {
		if _, err := db.Change(t.Context(), `INSERT INTO settings (name, value) VALUES ($1, '')`, name); err != nil {
			t.Fatal(err)
		}
	}
	sorted, err := database.Column[string](t.Context(), db, `SELECT name FROM settings ORDER BY name LIMIT 4`)
	if !slices.Equal(sorted, names[:4]) {
		t.Error(sorted, err)
	}
	if found, err := database.Value[bool](t.Context(), db, `SELECT TRUE FROM settings WHERE name = $1`, names[4]); !found {
		t.Error("the name that is not valid text was not found again", err)
	}
}

func testReopening(t *testing.T, open opener) {
	ctx := t.Context()
	for want := int64(1); want <= 2; want++ {
		db, err := open()
		if err != nil {
			t.Fatal(err)
		}
		id, err := db.NewID(ctx)
		if want == 2 {
			_, err = db.ExecContext(ctx, `INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, TRUE)`)
		}
		err = errors.Join(err, db.Close())
		if id != want || err != nil {
			t.Fatal(id, err)
		}
	}
	if _, err := open(); err == nil || !strings.Contains(err.Error(), "from a newer Baton") {
		t.Error(err)
	}
}

func testBatches(t *testing.T, open opener) {
	db := open.must(t)
	var writers sync.WaitGroup
	var told atomic.Int64
	for i := range 300 {
		writers.Go(func() {
			err := db.Write(t.Context(), func(tx *database.Tx) error {
				tx.Exec(`INSERT INTO counters (name, value) VALUES ($1, $2)`, fmt.Sprint("n", i), i%4)
				tx.Afterwards(func() { told.Add(1) })
				switch i % 4 {
				case 1:
					return errors.New("changed its mind")
				case 2:
					tx.Exec(`INSERT INTO counters (name, value) VALUES ($1, NULL)`, fmt.Sprint("m", i))
				case 3:
					tx.Exec([]string{""}[i]) // This panics, as a bug would.
				}
				return nil
			})
			if (err == nil) != (i%4 == 0) {
				t.Errorf("transaction %d: %v", i, err)
			}
		})
	}
	writers.Wait()
	kept, err := database.Column[int](t.Context(), db, `SELECT value FROM counters`)
	if err != nil || !slices.Equal(kept, make([]int, 75)) || told.Load() != 75 {
		t.Error(kept, told.Load(), err)
	}
}

func TestFormat1OpensWhole(t *testing.T) {
	ctx := t.Context()
	path := filepath.Join(t.TempDir(), "db")
	old, err := sql.Open("sqlite", path)
	if err != nil {
		t.Fatal(err)
	}
	provider, err := goose.NewProvider(goose.DialectSQLite3, old, os.DirFS("migrations"))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := provider.UpTo(ctx, 1); err != nil {
		t.Fatal(err)
	}
	_, err = old.ExecContext(ctx, `
		UPDATE last_id SET value = 7;
		INSERT INTO caches VALUES (7, 'a/b', 'refs/heads/main', 'deps', 'v', 'job', 5, 1, 1, 2)`)
	if err = errors.Join(err, old.Close()); err != nil {
		t.Fatal(err)
	}

	db, err := database.Open(ctx, path)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	entries, err := cache.Store{DB: db}.List(ctx, "a/b")
	if err != nil || len(entries) != 1 || entries[0].Key != "deps" {
		t.Error(entries, err)
	}
	if id, err := db.NewID(ctx); err != nil || id != 8 {
		t.Error(id, err)
	}
}
