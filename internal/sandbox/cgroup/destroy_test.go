//go:build linux

package cgroup

import (
	"baton/internal/testenv"
	"baton/internal/testenv/expect"
	"path/filepath"
	"syscall"
	"testing"
)

// A Baton in a container finds the groups read-only, and destroys each one that it has failed to make.
func TestAGroupThatWasNeverMadeIsGoneOnAReadOnlyFileSystem(t *testing.T) {
	root := t.TempDir()
	if err := syscall.Mount("none", root, "tmpfs", syscall.MS_RDONLY, ""); err != nil {
		testenv.Absent(t, "cannot mount a file system: "+err.Error())
	}
	t.Cleanup(func() { expect.NoError(t, syscall.Unmount(root, 0)) })
	expect.NoError(t, destroy(filepath.Join(root, "job")))
}
