//go:build unix

package filetree_test

import (
	"baton/internal/base/filetree"
	"baton/internal/testenv"
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestACensusLeavesOutWhatWasChangedBeforeIt(t *testing.T) {
	original := t.TempDir()
	dir := t.TempDir()
	testenv.WriteFiles(t, original, map[string]string{"a/kept": "1", "a/edited": "1", "a/marked": "1"})
	copyErr := filetree.Copy(t.Context(), original, dir)
	testenv.WriteFiles(t, dir, map[string]string{"a/edited": "22", "a/new": "1"})
	chmodErr := os.Chmod(filepath.Join(dir, "a", "marked"), 0o400)
	census, err := filetree.TakeCensus(dir, original, nil)
	err = errors.Join(copyErr, chmodErr, err)
	if err != nil || census.Len() != 2 {
		t.Errorf("it counts %d, not a and a/kept: %v", census.Len(), err)
	}
}
