package testenv

import (
	"os"
	"syscall"
	"testing"
)

// MountSmallDisk mounts a file system of 16 MiB at a folder, until the test ends.
func MountSmallDisk(tb testing.TB, dir string) {
	tb.Helper()
	if err := os.MkdirAll(dir, 0o755); err != nil {
		tb.Fatal(err)
	}
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=16m"); err != nil {
		Absent(tb, "cannot mount a small disk: "+err.Error())
	}
	tb.Cleanup(func() { _ = syscall.Unmount(dir, syscall.MNT_DETACH) })
}
