package git

import (
	"baton/internal/engine/report"
	"baton/internal/testenv"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestWorkingTreesAreToldApart(t *testing.T) {
	testenv.Program(t, "git")
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	top, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	root := filepath.Join(top, "project")
	changesAfter := func(files map[string]string) string {
		t.Helper()
		testenv.WriteFiles(t, root, files)
		repository, err := Open(t.Context(), root)
		if err != nil {
			t.Fatal(err)
		}
		return repository.UncommittedChanges(t.Context(), filepath.Join(root, "home"))
	}

	if got := changesAfter(map[string]string{"code": "1", ".gitignore": "built"}); got != report.UnknownChanges {
		t.Errorf("a folder without a commit gives %q", got)
	}
	const script = "git init -q && git add . && git -c user.name=a -c user.email=a@localhost commit -qm first"
	commit := exec.CommandContext(t.Context(), "sh", "-c", script)
	commit.Dir = top
	if out, err := commit.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	if got := changesAfter(map[string]string{"built": "x", "home/runs/1/log": "x", "../elsewhere": "x"}); got != "" {
		t.Errorf("files that no job gets give %q", got)
	}

	seen := map[string]bool{"": true, report.UnknownChanges: true}
	for _, edit := range []map[string]string{{"code": "22"}, {"code": "333"}, {"new/file": "1"}, {"new/file": "22"}} {
		got := changesAfter(edit)
		if seen[got] {
			t.Errorf("after %v, the tree passes for an earlier one: %q", edit, got)
		}
		seen[got] = true
		if again := changesAfter(nil); again != got {
			t.Errorf("the same tree gives %q and then %q", got, again)
		}
	}
}

func TestComparingAWorkingTreeRunsNoFilter(t *testing.T) {
	testenv.Program(t, "git")
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	root := t.TempDir()
	testenv.WriteFiles(t, root, map[string]string{".gitattributes": "*.bin filter=big.files", "a.bin": "one"})
	mustGit(t, root, "init", "-q")
	mustGit(t, root, "add", ".")
	mustGit(t, root, "-c", "user.name=a", "-c", "user.email=a@localhost", "commit", "-qm", "first")
	mustGit(t, root, "config", "filter.big.files.clean", "touch .git/filtered; cat")
	mustGit(t, root, "config", "filter.big.files.required", "true")
	testenv.WriteFiles(t, root, map[string]string{"a.bin": "two"})

	repository, err := Open(t.Context(), root)
	if err != nil {
		t.Fatal(err)
	}
	if got := repository.UncommittedChanges(t.Context(), t.TempDir()); got == "" || got == report.UnknownChanges {
		t.Errorf("an edited file gives %q", got)
	}
	if _, err := os.Stat(filepath.Join(root, ".git", "filtered")); err == nil {
		t.Error("the filter has run")
	}
}
