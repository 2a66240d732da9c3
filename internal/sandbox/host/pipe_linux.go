package host

import (
	"golang.org/x/sys/unix"
)

func pipe(fds *[2]int) error { return unix.Pipe2(fds[:], unix.O_CLOEXEC) }

// widen makes a pipe hold size bytes. That is only an optimisation, and it fails for a user who has many large pipes.
func widen(pipe, size int) { _, _ = unix.FcntlInt(uintptr(pipe), unix.F_SETPIPE_SZ, size) }
