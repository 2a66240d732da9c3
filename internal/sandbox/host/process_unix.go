//go:build unix

package host

import (
	"baton/internal/sandbox"
	"errors"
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
	// readsAfterClose bounds the reads once the sandbox has closed.
	// A process that could not be ended may hold the pipes for ever.
	readsAfterClose = 16
	// signalledBase plus a signal's number is the exit code of a process that the signal ended, as in a shell.
	signalledBase = 128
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

	reachedLimit := s.guard.watchStep()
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
		err = &fs.PathError{Op: "start", Path: program, Err: err}
		return nil, errors.Join(err, unix.Close(stdout[0]), unix.Close(stderr[0]))
	}

	p := newProcess(pid)
	s.readers.Go(func() {
		s.relay(&stream{fd: stdout[0], to: command.Stdout}, &stream{fd: stderr[0], to: command.Stderr})
		close(p.drained)
	})
	go func() { // The process's owner waits for this goroutine, on Exited.
		meter.watch(pid)
		exit, used := wait(pid)
		meter.finish(&exit, &used)
		s.family.reaped(pid)
		exit.ProcessLimit = reachedLimit()
		p.exited <- exit
	}()
	return p, nil
}

// wait waits until a child ends or, under ptrace, stops. It also returns the kernel's account of what the child used.
func wait(pid int) (sandbox.Exit, unix.Rusage) {
	var used unix.Rusage
	var status unix.WaitStatus
	_, err := unix.Wait4(pid, &status, 0, &used)
	for errors.Is(err, unix.EINTR) {
		_, err = unix.Wait4(pid, &status, 0, &used)
	}
	if status.Signaled() {
		return sandbox.Exit{Code: signalledBase + int(status.Signal()), Signal: unix.SignalName(status.Signal())}, used
	}
	return sandbox.Exit{Code: status.ExitStatus(), Err: err}, used
}

func (p *process) Signal(signal sandbox.Signal) {
	numbers := [...]unix.Signal{sandbox.Interrupt: unix.SIGINT, sandbox.Terminate: unix.SIGTERM, sandbox.Kill: unix.SIGKILL}
	_ = unix.Kill(-p.pid, numbers[signal]) // The process group may be gone.
}

// Apart returns the attributes that keep one of Baton's own helpers from the terminal's signals.
// The helper stays in Baton's session, so the end of a job does not take it for a stray.
func Apart() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// KeepQuotes does nothing here. It matters on Windows, where a program gets its arguments as one line.
func KeepQuotes(*exec.Cmd) {}
