package agent

import (
	"baton/internal/base/filetree"
	"baton/internal/sandbox"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// install copies this program to path.
func install(path string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	return filetree.CopyFile(self, path)
}

// link makes symbolic links from pairs of a name and a target.
func link(pairs []string) error {
	for pair := range slices.Chunk(pairs, 2) {
		name := pair[0]
		target := pair[len(pair)-1]
		_ = os.Remove(name) // An earlier action may have had a link of this name.
		if err := os.Symlink(target, name); err != nil {
			return err
		}
	}
	return nil
}

// unpack unpacks a tar file into dir, and removes the file whether or not that worked.
func unpack(path, dir string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return errors.Join(filetree.Unpack(file, dir), os.Remove(path))
}

// forward passes connections on from one port of loopback to another. It prints a line once it listens.
func forward(ctx context.Context, from, to string) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:"+from)
	if err != nil {
		return err
	}
	fmt.Println("listening")
	return Relay(ctx, listener, "127.0.0.1:"+to)
}

// Relay joins each connection of the listener to a new connection to an address, until the listener is closed.
func Relay(ctx context.Context, listener net.Listener, address string) error {
	for {
		near, err := listener.Accept()
		if err != nil {
			return err
		}
		go relayConnection(ctx, near, address) // The goroutine ends with either connection.
	}
}

func relayConnection(ctx context.Context, near net.Conn, address string) {
	defer near.Close()
	far, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return
	}
	defer far.Close()
	go func() {
		_, _ = io.Copy(far, near)
		_ = far.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(near, far)
}

// SignalName returns the word by which ModeSignal sends a signal. ModeSignal also takes "STOP" and "CONT".
func SignalName(signal sandbox.Signal) string {
	names := [...]string{sandbox.Interrupt: "INT", sandbox.Terminate: "TERM", sandbox.Kill: "KILL"}
	return names[signal]
}

// linuxSignals has Linux's numbers, which are the same on both of the architectures that an agent is built for.
// Package syscall lacks some of the names on Windows, where this file must compile too.
var linuxSignals = map[string]syscall.Signal{"HUP": 1, "INT": 2, "KILL": 9, "TERM": 15, "CONT": 18, "STOP": 19}

// sendSignal signals the processes that whom names, but never this one or the container's first.
func sendSignal(name, whom string) error {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		pid, _ := strconv.Atoi(entry.Name())
		if pid <= 1 || pid == os.Getpid() || !isAmong(entry.Name(), whom) {
			continue
		}
		if process, err := os.FindProcess(pid); err == nil {
			_ = process.Signal(linuxSignals[name]) // The process may have ended.
		}
	}
	return nil
}

// isAmong reports whether whom, which is "all", "container" or a process id, includes a process.
func isAmong(pid, whom string) bool {
	switch whom {
	case "all":
		return true
	case "container":
		return cgroupOf(pid) == cgroupOf("self")
	}
	return pid == whom
}

func cgroupOf(pid string) string {
	text, _ := os.ReadFile("/proc/" + pid + "/cgroup") // The process may have ended.
	return string(text)
}

// become replaces this process with a program, after adding the NUL-separated variables in a file.
func become(envFile string, argv []string) error {
	data, err := os.ReadFile(envFile)
	if err != nil {
		return err
	}
	for entry := range strings.FieldsFuncSeq(string(data), func(r rune) bool { return r == 0 }) {
		name, value, _ := strings.Cut(entry, "=")
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}

	if len(argv) == 0 {
		return errors.New("the image has no command")
	}
	program, err := exec.LookPath(argv[0])
	if err != nil {
		return err
	}
	return syscall.Exec(program, argv, os.Environ())
}
