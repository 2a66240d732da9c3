package store_test

import (
	"baton/internal/cache"
	"baton/internal/store"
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

func TestDataSurvivesReopeningAndANewerFormatIsRefused(t *testing.T) {
	ctx, path := t.Context(), filepath.Join(t.TempDir(), "odd #name?.db")
	for want := int64(1); want <= 2; want++ {
		db, err := store.Open(ctx, path)
		if err != nil {
			t.Fatal(err)
		}
		id, err := db.NewID(ctx)
		if want == 2 {
			_, err = db.ExecContext(ctx, `INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, 1)`)
		}
		if err = errors.Join(err, db.Close()); id != want || err != nil {
			t.Fatal(id, err)
		}
	}
	if _, err := store.Open(ctx, path); err == nil || !strings.Contains(err.Error(), "from a newer Baton") {
		t.Error(err)
	}
}

func TestAFailedTransactionTakesNoneOfItsBatchAlong(t *testing.T) {
	db, err := store.OpenDurable(t.Context(), filepath.Join(t.TempDir(), "db"))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	var writers sync.WaitGroup
	var told atomic.Int64
	for i := range 300 {
		writers.Go(func() {
			err := db.Write(t.Context(), func(tx *store.Tx) error {
				tx.Exec(`INSERT INTO counters (name, value) VALUES ($1, $2)`, fmt.Sprint("n", i), i%4)
				tx.Afterwards(func() { told.Add(1) })
				switch i % 4 {
				case 1:
					return errors.New("changed its mind")
				case 2:
					tx.Exec(`INSERT INTO counters (name, value) VALUES ($1, NULL)`, fmt.Sprint("m", i))
				case 3:
					tx.Exec([]string{""}[i]) // a bug
				}
				return nil
			})
			if (err == nil) != (i%4 == 0) {
				t.Errorf("transaction %d: %v", i, err)
			}
		})
	}
	writers.Wait()
	kept, err := store.Column[int](t.Context(), db, `SELECT value FROM counters`)
	if err != nil || !slices.Equal(kept, make([]int, 75)) || told.Load() != 75 {
		t.Error(kept, told.Load(), err)
	}
}

func TestFormat1OpensWhole(t *testing.T) {
	ctx, path := t.Context(), filepath.Join(t.TempDir(), "db")
	old, err := sql.Open("sqlite", path)
	if err != nil {
		t.Fatal(err)
	}
	provider, err := goose.NewProvider(goose.DialectSQLite3, old, os.DirFS("migrations"))
	if err == nil {
		_, err = provider.UpTo(ctx, 1)
	}
	if err == nil {
		_, err = old.ExecContext(ctx, `UPDATE last_id SET value = 7; INSERT INTO caches VALUES (7, 'a/b', 'refs/heads/main', 'deps', 'v', 'job', 5, 1, 1, 2)`)
	}
	if err = errors.Join(err, old.Close()); err != nil {
		t.Fatal(err)
	}
	db, err := store.Open(ctx, path)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	entries, listErr := cache.Store{DB: db}.List(ctx, "a/b")
	if id, err := db.NewID(ctx); errors.Join(listErr, err) != nil || id != 8 || len(entries) != 1 || entries[0].Key != "deps" {
		t.Error(id, entries, listErr, err)
	}
}
