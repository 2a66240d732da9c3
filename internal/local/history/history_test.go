package history_test

import (
	"baton/internal/local/history"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func complete(t *testing.T, home string, logSize int64) {
	t.Helper()
	run, err := history.Begin(home)
	if err != nil {
		t.Fatal(err)
	}
	log := filepath.Join(run.Dir, "job.log")
	if err := os.WriteFile(log, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Truncate(log, logSize); err != nil {
		t.Fatal(err)
	}
	if err := run.Tidy(func(string) error { return errors.New("a live run was taken for a dead one") }); err != nil {
		t.Fatal(err)
	}
	if err := run.End(); err != nil {
		t.Fatal(err)
	}
}

func TestHistoryIsBoundedButSparesRunsInProgress(t *testing.T) {
	home := t.TempDir()
	live, err := history.Begin(home)
	if err != nil {
		t.Fatal(err)
	}
	for range history.MaxRuns + 5 {
		complete(t, home, 10)
	}
	if kept := history.Numbers(home); len(kept) != history.MaxRuns+1 || !slices.Contains(kept, live.Number) {
		t.Errorf("kept %v", kept)
	}
	if err := live.End(); err != nil {
		t.Fatal(err)
	}
	complete(t, home, history.MaxBytes+1)
	if kept := history.Numbers(home); !slices.Equal(kept, []int{history.MaxRuns + 7}) {
		t.Errorf("after a large run, kept %v", kept)
	}
}
