package store_test

import (
	"baton/internal/store"
	"errors"
	"path/filepath"
	"strings"
	"testing"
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
