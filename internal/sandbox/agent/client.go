package agent

import (
	"baton/internal/base/filetree"
	"baton/internal/sandbox"
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"
)

// patience is how long an agent in a live container may stay out of reach, its start included.
const patience = time.Minute

// Link is an executor's way to one agent.
type Link struct {
	Token string
	Dial  func(ctx context.Context) (net.Conn, error)
	// Gone returns why the agent can never answer again, or nil while it might.
	Gone func(ctx context.Context) error
	// Paused reports whether it is kept from answering, which is then waited out. It may be nil.
	Paused func(ctx context.Context) bool
}

// Client gives an executor the processes and files of a container.
type Client struct {
	link      Link
	transport *http.Transport
	lifetime  context.Context
	stop      func()
	working   sync.WaitGroup
	started   atomic.Int64
	forwarded sync.Map
	// connections are closed with the client, busy or not.
	connections sync.Map
	// UID is the user that processes run as.
	UID int
}

// Connect waits until the agent is ready. The client must be closed.
func Connect(ctx context.Context, link Link, layout sandbox.Layout) (*Client, error) {
	c := &Client{link: link}
	c.lifetime, c.stop = context.WithCancel(context.Background())
	c.transport = &http.Transport{
		Protocols:       unencryptedHTTP2(),
		MaxConnsPerHost: 1,
		HTTP2:           &http.HTTP2Config{SendPingTimeout: 20 * time.Second, PingTimeout: patience},
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			conn, err := link.Dial(c.lifetime)
			if err == nil {
				c.connections.Store(conn, true)
			}
			return conn, err
		},
	}
	var err error
	if c.UID, err = call[int](ctx, c, pathOpen, openRequest{protocolVersion, layout}); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close stops following the container's processes. No output is written afterwards.
func (c *Client) Close() {
	c.stop()
	for conn := range c.connections.Range {
		_ = conn.(net.Conn).Close() // nothing else is stored
	}
	c.working.Wait()
}

func (c *Client) post(ctx context.Context, path string, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://agent"+path, body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", c.link.Token)
	return c.transport.RoundTrip(request)
}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// exchange repeats a request until the agent answers it, or cannot any more.
func exchange[Out any](ctx context.Context, c *Client, path string, body func() io.Reader) (Out, error) {
	var failingSince time.Time
	for wait := time.Millisecond; ; wait = min(2*wait, 250*time.Millisecond) {
		var answer reply[Out]
		began := time.Now()
		response, err := c.post(ctx, path, body())
		if err == nil {
			err = cmp.Or(gob.NewDecoder(response.Body).Decode(&answer), response.Body.Close())
		}
		switch {
		case err == nil && answer.Err != nil:
			return answer.Out, answer.Err
		case err == nil:
			return answer.Out, nil
		case response != nil && response.StatusCode == http.StatusUnauthorized:
			return answer.Out, errors.New("the agent refuses this token")
		case failingSince.IsZero() || path == pathPoll && time.Since(began) > time.Second: // it had been connected, and waiting
			failingSince = time.Now()
			wait = time.Millisecond
		case time.Since(failingSince) > patience/2 && c.link.Paused != nil && c.link.Paused(ctx):
			failingSince = time.Now()
		case time.Since(failingSince) > patience:
			return answer.Out, fmt.Errorf("the container's agent has not answered for %v: %w", patience, err)
		}
		if gone := c.link.Gone(ctx); gone != nil || !pause(ctx, wait) {
			return answer.Out, cmp.Or(context.Cause(ctx), gone)
		}
	}
}

func call[Out, In any](ctx context.Context, c *Client, path string, in In) (Out, error) {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(in); err != nil {
		var none Out
		return none, err
	}
	return exchange[Out](ctx, c, path, func() io.Reader { return bytes.NewReader(encoded.Bytes()) })
}

// WriteFiles implements part of sandbox.Sandbox, as the methods after it do.
func (c *Client) WriteFiles(files map[string][]byte) error {
	_, err := call[bool](c.lifetime, c, pathWrite, files)
	return err
}

// Sizes returns the size of each file, or -1.
func (c *Client) Sizes(paths ...string) ([]int64, error) {
	return call[[]int64](c.lifetime, c, pathSizes, paths)
}

// Empty removes all that is in a folder.
func (c *Client) Empty(dir string) error {
	_, err := call[bool](c.lifetime, c, pathEmpty, dir)
	return err
}

// Arch returns the container's RUNNER_ARCH.
func (c *Client) Arch(ctx context.Context) (string, error) {
	return call[string](ctx, c, pathArch, true)
}

// Quit ends the container's processes, and then the agent.
func (c *Client) Quit(ctx context.Context) error {
	_, err := call[bool](ctx, c, pathQuit, true)
	return err
}

// CopyIn streams a folder in, so that its files belong to the container's user.
func (c *Client) CopyIn(ctx context.Context, from, dir string) error {
	ctx, stop := context.WithCancelCause(ctx)
	var packing sync.WaitGroup
	defer packing.Wait()
	defer stop(nil)
	_, err := exchange[bool](ctx, c, pathUnpack+"?dir="+url.QueryEscape(dir), func() io.Reader {
		reader, writer := io.Pipe()
		context.AfterFunc(ctx, func() { _ = reader.Close() })
		packing.Go(func() {
			buffered := bufio.NewWriterSize(writer, 256<<10)
			err := cmp.Or(filetree.Pack(buffered, from, nil), buffered.Flush())
			if _, unreadable := errors.AsType[*fs.PathError](err); unreadable && !errors.Is(err, io.ErrClosedPipe) {
				stop(err) // trying again would not mend it
			}
			_ = writer.CloseWithError(err)
		})
		return reader
	})
	return err
}

func (c *Client) travelling(local sandbox.Command) command {
	return command{c.started.Add(1), local.Program, local.Dir, local.Service, local.Args, local.Env, local.Path, local.Files}
}

// Start runs a process in the container.
func (c *Client) Start(_ context.Context, local sandbox.Command) (sandbox.Process, error) {
	// Not under the caller's context: a process that may have started must be followed.
	sent := c.travelling(local)
	first, err := call[[]event](c.lifetime, c, pathStart, sent)
	if err != nil {
		return nil, err
	}
	c.forward(local.Service)
	p := &remoteProcess{c, sent.ID, make(chan sandbox.Exit, 1), make(chan struct{})}
	c.working.Go(func() { p.follow(first, local.Stdout, local.Stderr) })
	return p, nil
}

type remoteProcess struct {
	client  *Client
	id      int64
	exited  chan sandbox.Exit
	drained chan struct{}
}

func (p *remoteProcess) Exited() <-chan sandbox.Exit { return p.exited }
func (p *remoteProcess) Drained() <-chan struct{}    { return p.drained }

func (p *remoteProcess) Signal(signal sandbox.Signal) {
	ctx, stop := context.WithTimeout(p.client.lifetime, 5*time.Second)
	defer stop()
	_, _ = call[bool](ctx, p.client, pathSignal, signalRequest{p.id, signal}) // follow reports an agent that is gone
}

func (p *remoteProcess) follow(events []event, stdout, stderr io.WriteCloser) {
	defer close(p.drained)
	defer stderr.Close()
	defer stdout.Close()
	for next, exited := int64(0), false; ; {
		for _, e := range events {
			next++
			if len(e.Stdout) > 0 {
				_, _ = stdout.Write(e.Stdout)
			}
			if len(e.Stderr) > 0 {
				_, _ = stderr.Write(e.Stderr)
			}
			if e.Exit != nil && !exited {
				exited = true
				p.exited <- *e.Exit
			}
			if e.Drained {
				return
			}
		}
		var err error
		events, err = call[[]event](p.client.lifetime, p.client, pathPoll, pollRequest{p.id, next})
		if err != nil {
			events = []event{{Exit: &sandbox.Exit{Code: -1, Err: err}, Drained: true}}
		}
	}
}

// PrepareShell leaves a command for `agent shell` to run on a terminal, and returns the argument that names it.
func (c *Client) PrepareShell(ctx context.Context, local sandbox.Command) (string, error) {
	return call[string](ctx, c, pathPrepare, c.travelling(local))
}
