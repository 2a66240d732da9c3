//go:build unix

package host

import (
	"baton/internal/sandbox"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// readSize is no less than a pipe holds, so that one read empties it.
	readSize = 256 << 10
	// busyPipe is a read so full that a larger pipe would save switches between writer and reader.
	busyPipe = 64 << 10
	// abandonCheck is how often, in milliseconds, an idle reader looks whether its sandbox has closed.
	abandonCheck = 100
)

var (
	readBuffers = sync.Pool{New: func() any { return new([2][readSize]byte) }}
	nullDevice  = sync.OnceValues(func() (*os.File, error) { return os.Open(os.DevNull) })
)

// start gives the process a session of its own: the terminal's Ctrl-C then reaches
// only Baton, and a signal to the group reaches all that the step is waiting for.
func (s *hostSandbox) start(program string, command sandbox.Command, env []string) (sandbox.Process, error) {
	stdin, err := nullDevice()
	if err != nil {
		return nil, err
	}
	var stdout, stderr [2]int
	if err := pipe(&stdout); err != nil {
		return nil, err
	}
	defer unix.Close(stdout[1])
	if err := pipe(&stderr); err != nil {
		return nil, errors.Join(err, unix.Close(stdout[0]))
	}
	defer unix.Close(stderr[1])
	meter := s.newMeter()
	pid, err := s.family.spawn(func() (int, error) {
		return s.fork(program, append([]string{command.Program}, command.Args...), &syscall.ProcAttr{
			Dir:   command.Dir,
			Env:   env,
			Files: []uintptr{stdin.Fd(), uintptr(stdout[1]), uintptr(stderr[1])},
			Sys:   processAttributes(),
		})
	})
	if err != nil {
		return nil, errors.Join(&fs.PathError{Op: "start", Path: program, Err: err}, unix.Close(stdout[0]), unix.Close(stderr[0]))
	}
	p := newProcess(pid)
	s.readers.Go(func() {
		s.relay(&stream{fd: stdout[0], to: command.Stdout}, &stream{fd: stderr[0], to: command.Stderr})
		close(p.drained)
	})
	go func() { // its owner waits on Exited
		meter.watch(pid)
		exit, used := wait(pid)
		meter.finish(&exit, &used)
		s.family.reaped(pid)
		p.exited <- exit
	}()
	return p, nil
}

func wait(pid int) (exit sandbox.Exit, used unix.Rusage) {
	var status unix.WaitStatus
	_, err := unix.Wait4(pid, &status, 0, &used)
	for errors.Is(err, unix.EINTR) {
		_, err = unix.Wait4(pid, &status, 0, &used)
	}
	if status.Signaled() {
		return sandbox.Exit{Code: 128 + int(status.Signal()), Signal: unix.SignalName(status.Signal())}, used
	}
	return sandbox.Exit{Code: status.ExitStatus(), Err: err}, used
}

func (p *process) Signal(signal sandbox.Signal) {
	_ = unix.Kill(-p.pid, [...]unix.Signal{unix.SIGINT, unix.SIGTERM, unix.SIGKILL}[signal]) // the group may be gone
}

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
	for lastReads := 16; (stdout.fd >= 0 || stderr.fd >= 0) && lastReads > 0; {
		if s.abandoned.Load() {
			lastReads-- // a process that could not be ended may hold the pipes for ever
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

func poll(first, second, milliseconds int) (firstReady, secondReady bool) {
	fds := [2]unix.PollFd{{Fd: int32(first), Events: unix.POLLIN}, {Fd: int32(second), Events: unix.POLLIN}}
	for {
		if _, err := unix.Poll(fds[:], milliseconds); !errors.Is(err, unix.EINTR) {
			return fds[0].Revents != 0, fds[1].Revents != 0
		}
	}
}

// Apart keeps one of Baton's own helpers from the terminal's signals. It stays in the session, so no job's end takes it for a stray.
func Apart() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// KeepQuotes is for Windows, where a program gets its arguments as one line.
func KeepQuotes(*exec.Cmd) {}
