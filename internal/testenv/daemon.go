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

// Serve starts another's server, whose command must end with the test's context, and waits until it listens.
func Serve(tb testing.TB, cmd *exec.Cmd, address string) {
	tb.Helper()
	log, err := os.Create(filepath.Join(tb.TempDir(), "log"))
	if err == nil {
		defer log.Close()
		cmd.Stdout = log
		cmd.Stderr = log
		err = cmd.Start()
	}
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		_ = cmd.Wait() // it has been killed
		if said, _ := os.ReadFile(log.Name()); tb.Failed() {
			tb.Logf("%s said:\n%s", cmd.Path, said[max(len(said)-3000, 0):])
		}
	})
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		if conn, err := new(net.Dialer).DialContext(tb.Context(), "tcp", address); err == nil {
			_ = conn.Close() // nothing was sent
			return
		} else if time.Now().After(deadline) {
			tb.Fatal(err)
		}
	}
}
