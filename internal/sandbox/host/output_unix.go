//go:build unix

package host

import (
	"errors"
	"io"

	"golang.org/x/sys/unix"
)

// stream is the reading end of a pipe. Its fd is -1 once it has ended, which poll passes over.
type stream struct {
	fd      int
	to      io.WriteCloser
	widened bool
}

// read takes what a ready pipe holds.
func (s *stream) read(buffer []byte) []byte {
	n, err := unix.Read(s.fd, buffer)
	if n >= busyPipe && !s.widened {
		s.widened = true
		widen(s.fd, len(buffer))
	}
	if n <= 0 && !errors.Is(err, unix.EINTR) {
		s.end()
	}
	return buffer[:max(n, 0)]
}

func (s *stream) end() {
	if s.fd >= 0 {
		_ = unix.Close(s.fd)
		_ = s.to.Close()
		s.fd = -1
	}
}

// relay passes on both streams. Before any stderr it passes on the stdout written
// earlier, so that ::add-mask:: is in force when a value then goes to stderr.
func (s *hostSandbox) relay(stdout, stderr *stream) {
	buffers, _ := readBuffers.Get().(*[2][readSize]byte)
	defer readBuffers.Put(buffers)
	defer stderr.end()
	defer stdout.end()

	readsLeft := readsAfterClose
	for (stdout.fd >= 0 || stderr.fd >= 0) && readsLeft > 0 {
		if s.abandoned.Load() {
			readsLeft--
		}
		outReady, errReady := poll(stdout.fd, stderr.fd, abandonCheck)
		var diagnostics []byte
		if errReady {
			diagnostics = stderr.read(buffers[1][:])
		}
		if len(diagnostics) > 0 && !outReady {
			outReady, _ = poll(stdout.fd, -1, 0)
		}
		if outReady {
			if data := stdout.read(buffers[0][:]); len(data) > 0 {
				_, _ = stdout.to.Write(data)
			}
		}
		if len(diagnostics) > 0 {
			_, _ = stderr.to.Write(diagnostics)
		}
	}
}

// poll waits until one of two pipes can be read, or the time is up.
func poll(first, second, milliseconds int) (firstReady, secondReady bool) {
	fds := [2]unix.PollFd{{Fd: int32(first), Events: unix.POLLIN}, {Fd: int32(second), Events: unix.POLLIN}}
	for {
		if _, err := unix.Poll(fds[:], milliseconds); !errors.Is(err, unix.EINTR) {
			return fds[0].Revents != 0, fds[1].Revents != 0
		}
	}
}
