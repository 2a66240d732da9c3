//go:build linux || darwin

package stall

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// LimitUnsent is the Control of a TCP listener whose connections queue no more than one piece beyond what is in flight.
// Otherwise the kernel would take megabytes for each peer that does not read, and a slow one would seem not to move.
func LimitUnsent(_, _ string, socket syscall.RawConn) error {
	return socket.Control(func(fd uintptr) {
		// A kernel without the option still serves.
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, pieceSize)
	})
}
