//go:build unix

package testenv

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

// Suite runs the tests of an end-to-end package. Go runs packages side by side, so they agree through a lock on a file.
type Suite struct {
	M *testing.M
	// Alone keeps every other end-to-end package from running at the same time. It is for tests that a busy machine would fail.
	Alone bool
}

// Run waits for the package's turn, runs its tests and returns their exit code.
func (s Suite) Run() int {
	flag.Parse()
	if testing.Short() {
		return s.M.Run()
	}

	path := filepath.Join(os.TempDir(), fmt.Sprintf("baton-e2e-%d.lock", os.Getuid()))
	lock, err := os.OpenFile(path, os.O_CREATE|os.O_RDONLY, 0o600)
	if err != nil {
		fmt.Fprintln(os.Stderr, "open the lock of the end-to-end tests:", err)
		return 1
	}
	defer lock.Close()

	mode := syscall.LOCK_SH
	if s.Alone {
		mode = syscall.LOCK_EX
	}
	if err := syscall.Flock(int(lock.Fd()), mode); err != nil {
		fmt.Fprintln(os.Stderr, "wait for the other end-to-end tests:", err)
		return 1
	}
	return s.M.Run()
}
