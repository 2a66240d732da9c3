package git

import (
	"baton/internal/job"
	"baton/internal/testenv"
	"os"
	"path/filepath"
	"testing"
)

func mustGit(t *testing.T, dir string, args ...string) string {
	t.Helper()
	out, err := git(t.Context(), dir, args...)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func TestAStandaloneCheckoutOutlivesItsRepository(t *testing.T) {
	root := t.TempDir()
	mustGit(t, root, "init", "--quiet", "--initial-branch=main")
	for _, text := range []string{"one", "two", "three"} {
		testenv.WriteFiles(t, root, map[string]string{"file": text})
		mustGit(t, root, "add", "file")
		mustGit(t, root, "-c", "user.name=a", "-c", "user.email=a@localhost", "commit", "--quiet", "--no-gpg-sign", "-m", text)
	}
	repository, err := Open(t.Context(), root)
	if err != nil {
		t.Fatal(err)
	}
	snapshot := repository.Snapshot(t.Context(), t.TempDir(), "")

	wantHistory := map[string]string{}
	for depth, history := range map[int]string{0: "three\ntwo\none", 2: "three\ntwo"} {
		checkout, err := snapshot.Checkout(t.Context(), job.CheckoutRequest{Standalone: true, Depth: depth})
		if err != nil {
			t.Fatal(err)
		}
		wantHistory[checkout.Dir] = history
	}
	if err := os.RemoveAll(filepath.Join(root, ".git")); err != nil {
		t.Fatal(err)
	}

	for dir, want := range wantHistory {
		if got := mustGit(t, dir, "log", "--format=%s"); got != want {
			t.Errorf("the history is %q, want %q", got, want)
		}
		if branch := mustGit(t, dir, "branch", "--show-current"); branch != "main" {
			t.Errorf("the checkout is on %q", branch)
		}
	}
}
