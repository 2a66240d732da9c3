package testenv

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// FreeAddress returns a port of a loopback host on which nothing listens.
func FreeAddress(tb testing.TB, host string) string {
	tb.Helper()
	listener, err := new(net.ListenConfig).Listen(tb.Context(), "tcp", host+":0")
	if err != nil {
		tb.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

// Serve starts a third-party server, and waits until it listens at an address. Its command must end with the test's context.
func Serve(tb testing.TB, cmd *exec.Cmd, address string) {
	tb.Helper()
	log, err := os.Create(filepath.Join(tb.TempDir(), "log"))
	if err != nil {
		tb.Fatal(err)
	}
	defer log.Close()
	cmd.Stdout = log
	cmd.Stderr = log
	if err := cmd.Start(); err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		_ = cmd.Wait() // The end of the context has killed it.
		if tb.Failed() {
			said, _ := os.ReadFile(log.Name())
			tb.Logf("%s said:\n%s", cmd.Path, said[max(len(said)-3000, 0):])
		}
	})

	deadline := time.Now().Add(time.Minute)
	for {
		conn, err := new(net.Dialer).DialContext(tb.Context(), "tcp", address)
		if err == nil {
			_ = conn.Close() // Nothing was sent.
			return
		}
		if time.Now().After(deadline) {
			tb.Fatal(err)
		}
		time.Sleep(50 * time.Millisecond)
	}
}
