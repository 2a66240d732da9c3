package git_test

import (
	"baton/internal/source/git"
	"baton/internal/testenv"
	"baton/internal/testenv/expect"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestTidyRemovesOnlyWhatARunningGitWouldUse(t *testing.T) {
	dir := t.TempDir()
	stays := map[string]bool{
		"objects/pack/tmp_pack_a":           false,
		"objects/pack/.tmp-1-pack-a.pack":   false,
		"objects/pack/pack-unindexed.pack":  false,
		"objects/pack/pack-whole.keep":      false,
		"objects/ab/tmp_obj_a":              false,
		"objects/tmp_objdir-incoming/ab/cd": false,
		"objects/maintenance.lock":          false,
		"refs/heads/main.lock":              false,
		"shallow.lock":                      false,
		"gc.pid":                            false,
		"objects/pack/pack-whole.pack":      true,
		"objects/pack/pack-whole.idx":       true,
		"refs/heads/tmp_branch":             true,
		"refs/tags/v1.keep":                 true,
		"shallow":                           true,
	}
	for name := range stays {
		testenv.WriteFiles(t, dir, map[string]string{"m.git/" + name: ""})
	}
	git.Mirror(dir + "/m.git").Tidy()
	for name, want := range stays {
		if got := testenv.Exists(dir, "m.git", name); got != want {
			t.Errorf("%s is still there: %v", name, got)
		}
	}
}

func TestACommitOfAFetchThatWasCutShortIsFetchedAgain(t *testing.T) {
	origin := t.TempDir()
	inOrigin := func(args ...string) string {
		cmd := exec.CommandContext(t.Context(), "git", args...)
		cmd.Dir = origin
		cmd.Env = append(os.Environ(), testenv.Isolated()...)
		out, err := cmd.Output()
		expect.NoError(t, err)
		return strings.TrimSpace(string(out))
	}
	testenv.WriteFiles(t, origin, map[string]string{"file": "text"})
	inOrigin("init", "-q")
	inOrigin("add", ".")
	commit := inOrigin("commit-tree", "-m", "of a pull request", inOrigin("write-tree"))
	inOrigin("update-ref", "refs/pull/1/merge", commit)
	blob := inOrigin("rev-parse", commit+":file")

	mirror := git.Mirror(filepath.Join(t.TempDir(), "m.git"))
	expect.NoError(t, mirror.Fetch(t.Context(), git.Upstream{URL: origin}, commit))
	expect.NoError(t, os.Remove(filepath.Join(string(mirror), "objects", blob[:2], blob[2:])))
	held, err := mirror.Holding(t.Context(), []string{commit})
	expect.NoError(t, err)
	if mirror.Has(t.Context(), commit) || held[commit] {
		t.Error("the mirror claims a commit whose file it lacks")
	}
	expect.NoError(t, mirror.Fetch(t.Context(), git.Upstream{URL: origin}, commit))
	held, err = mirror.Holding(t.Context(), []string{commit})
	expect.NoError(t, err)
	if !mirror.Has(t.Context(), commit) || !held[commit] {
		t.Error("a second fetch did not complete the commit")
	}
}
