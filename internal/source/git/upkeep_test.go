package git_test

import (
	"baton/internal/source/git"
	"baton/internal/testenv"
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
