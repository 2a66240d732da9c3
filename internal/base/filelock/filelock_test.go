package filelock_test

import (
	"baton/internal/base/filelock"
	"context"
	"errors"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
)

func TestALockHasOneHolderUntilItsFileIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "lock")
		first, err := filelock.Try(path)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := filelock.Try(path); !errors.Is(err, filelock.ErrHeld) {
			t.Fatalf("Try of a held lock: %v", err)
		}

		time.AfterFunc(time.Second, func() { _ = first.Close() })
		impatient, cancel := context.WithTimeout(t.Context(), time.Second/2)
		defer cancel()
		if _, err := filelock.Acquire(impatient, path); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("Acquire of a held lock: %v", err)
		}

		second, err := filelock.Acquire(t.Context(), path)
		if err != nil {
			t.Fatalf("Acquire of a released lock: %v", err)
		}
		defer second.Close()
	})
}
