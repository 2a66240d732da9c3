//go:build unix

package filetree_test

import (
	"baton/internal/base/filetree"
	"baton/internal/testenv"
	"os"
	"path/filepath"
	"testing"
)

func TestACensusLeavesOutWhatWasChangedBeforeIt(t *testing.T) {
	original := t.TempDir()
	dir := t.TempDir()
	testenv.WriteFiles(t, original, map[string]string{"a/kept": "1", "a/edited": "1", "a/marked": "1"})
	if err := filetree.Copy(t.Context(), original, dir); err != nil {
		t.Fatal(err)
	}
	testenv.WriteFiles(t, dir, map[string]string{"a/edited": "22", "a/new": "1"})
	if err := os.Chmod(filepath.Join(dir, "a", "marked"), 0o400); err != nil {
		t.Fatal(err)
	}

	census, err := filetree.TakeCensus(dir, original, nil)
	if err != nil {
		t.Fatal(err)
	}
	if census.Len() != 2 {
		t.Errorf("the census counts %d entries, want only a and a/kept", census.Len())
	}
}
