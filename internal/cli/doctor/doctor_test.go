package doctor

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAHomeThatCannotBeMadeIsBroken(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if got := checkDisk(filepath.Join(file, "home")); got.Status != Broken || got.Advice == "" {
		t.Errorf("got %+v", got)
	}
}

func TestTheDiskCheckLeavesNothingBehind(t *testing.T) {
	home := t.TempDir()
	checkDisk(home)
	if left, err := os.ReadDir(home); err != nil || len(left) > 0 {
		t.Errorf("got %v, %v", left, err)
	}
}

func TestOnlyWhatEveryRunNeedsIsBrokenWhenItIsMissing(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	if got := checkGit(t.Context()); got.Status != Broken {
		t.Errorf("git: %+v", got)
	}
	if got := checkShell(); got.Status != Absent {
		t.Errorf("shell: %+v", got)
	}
}
