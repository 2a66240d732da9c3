//go:build unix

package agent_test

import (
	"baton/internal/sandbox"
	"baton/internal/sandbox/agent"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"strings"
	"sync/atomic"
	"testing"
)

const token = "the token"

// serve runs an agent in this process, and returns a link to it. Each connection of the link breaks after so many bytes.
func serve(t *testing.T, breakAfter int, dials *atomic.Int32) agent.Link {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	served := make(chan error)
	go func() { served <- agent.Serve(listener, agent.Digest(token)) }()
	t.Cleanup(func() {
		if err := errors.Join(listener.Close(), <-served); err != nil {
			t.Error(err)
		}
	})
	return agent.Link{
		Token: token,
		Gone:  func(context.Context) error { return nil },
		Dial: func(ctx context.Context) (net.Conn, error) {
			dials.Add(1)
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", listener.Addr().String())
			if err != nil {
				return nil, err
			}
			return &brittleConn{Conn: conn, left: breakAfter}, nil
		},
	}
}

// brittleConn breaks when it has read its share.
type brittleConn struct {
	net.Conn
	left int
}

func (c *brittleConn) Read(p []byte) (int, error) {
	if c.left == 0 {
		_ = c.Close()
		return 0, net.ErrClosed
	}
	n, err := c.Conn.Read(p[:min(len(p), c.left)])
	c.left -= n
	return n, err
}

type output struct{ text bytes.Buffer }

func (o *output) Write(p []byte) (int, error) { return o.text.Write(p) }
func (*output) Close() error                  { return nil }

func TestBrokenConnectionsLoseNoLineAndRunNoStepTwice(t *testing.T) {
	const lines = 150_000
	var dials atomic.Int32
	link := serve(t, 200_000, &dials)
	// The first connection breaks after the open call, within the answer to the start call.
	dial := link.Dial
	link.Dial = func(ctx context.Context) (net.Conn, error) {
		conn, err := dial(ctx)
		if brittle, ok := conn.(*brittleConn); ok && dials.Load() == 1 {
			brittle.left = 400
		}
		return conn, err
	}
	dir := t.TempDir()
	client, err := agent.Connect(t.Context(), link, sandbox.Layout{Workspace: dir, Temp: dir})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()

	var stdout output
	process, err := client.Start(t.Context(), sandbox.Command{
		Program: "sh",
		Args:    []string{"-c", fmt.Sprintf("echo started >> starts; seq %d; exit 3", lines)},
		Dir:     dir,
		Stdout:  &stdout,
		Stderr:  sandbox.Discard{},
	})
	if err != nil {
		t.Fatal(err)
	}
	exit := <-process.Exited()
	<-process.Drained()

	if exit.Code != 3 || exit.Err != nil {
		t.Errorf("the exit is %+v", exit)
	}
	var want strings.Builder
	for i := range lines {
		fmt.Fprintln(&want, i+1)
	}
	if stdout.text.String() != want.String() {
		t.Errorf("the output differs: it has %d bytes, want %d", stdout.text.Len(), want.Len())
	}
	if starts, err := fs.ReadFile(client.FS(dir), "starts"); string(starts) != "started\n" {
		t.Errorf("the step's starts are %q, %v", starts, err)
	}
	if _, err := fs.Stat(client.FS(dir), "missing"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gives %v", err)
	}
	if dials.Load() < 5 {
		t.Errorf("only %d connections were made", dials.Load())
	}
}

func TestAWrongTokenIsRefusedAtOnce(t *testing.T) {
	link := serve(t, 1<<20, new(atomic.Int32))
	link.Token = agent.Digest(token)
	_, err := agent.Connect(t.Context(), link, sandbox.Layout{})
	if err == nil || !strings.Contains(err.Error(), "refuses this token") {
		t.Errorf("got %v", err)
	}
}
