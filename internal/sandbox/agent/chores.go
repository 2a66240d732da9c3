package agent

import (
	"baton/internal/base/filetree"
	"baton/internal/sandbox"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"syscall"
)

func install(path string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	return filetree.CopyFile(self, path)
}

func link(pairs []string) (err error) {
	for pair := range slices.Chunk(pairs, 2) {
		_ = os.Remove(pair[0]) // an earlier action's
		err = cmp.Or(err, os.Symlink(pair[len(pair)-1], pair[0]))
	}
	return err
}

func unpack(path, dir string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return cmp.Or(filetree.Unpack(file, dir), os.Remove(path))
}

func forward(ctx context.Context, from, to string) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:"+from)
	if err != nil {
		return err
	}
	fmt.Println("listening")
	return Relay(ctx, listener, "127.0.0.1:"+to)
}

// Relay joins each connection to a new one to an address, until the listener is closed.
func Relay(ctx context.Context, listener net.Listener, address string) error {
	for {
		near, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() { // it ends with either connection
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
		}()
	}
}

// SignalName is the word for ModeSignal. That also takes "STOP" and "CONT".
func SignalName(signal sandbox.Signal) string { return [...]string{"INT", "TERM", "KILL"}[signal] }

func sendSignal(name, whom string) error {
	// The numbers are Linux's, on both of the architectures that an agent is built for.
	number := map[string]syscall.Signal{"HUP": 1, "INT": 2, "KILL": 9, "TERM": 15, "CONT": 18, "STOP": 19}[name]
	groupOf := func(process string) string {
		text, _ := os.ReadFile("/proc/" + process + "/cgroup") // it may have ended
		return string(text)
	}
	entries, err := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, _ := strconv.Atoi(entry.Name())
		if pid > 1 && pid != os.Getpid() && (whom == entry.Name() || whom == "all" || whom == "container" && groupOf(entry.Name()) == groupOf("self")) {
			if process, err := os.FindProcess(pid); err == nil {
				_ = process.Signal(number) // it may have ended
			}
		}
	}
	return err
}
