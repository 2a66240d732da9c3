package agent

import (
	"baton/internal/base/notify"
	"baton/internal/sandbox"
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// patience is how long an agent in a live container may stay out of reach, its start included.
	patience = time.Minute
	// pingAfter is how long a connection may be silent before it is tested.
	pingAfter = 20 * time.Second
	// The pause between failing requests doubles from firstPause up to longestPause.
	firstPause   = time.Millisecond
	longestPause = 250 * time.Millisecond
	// packBuffer is how much of a folder's tar stream is sent at once.
	packBuffer = 256 << 10
)

var errTokenRefused = errors.New("the agent refuses this token")

// Link is an executor's way to one agent.
type Link struct {
	Token string
	Dial  func(ctx context.Context) (net.Conn, error)
	// Gone returns why the agent can never answer again, or nil while it might.
	Gone func(ctx context.Context) error
	// Paused reports whether the agent is kept from answering for now. The client waits that out. It may be nil.
	Paused func(ctx context.Context) bool
}

// Client gives an executor the processes and files of a container. It implements most of sandbox.Sandbox.
type Client struct {
	link      Link
	transport *http.Transport
	lifetime  context.Context
	stop      func()
	working   sync.WaitGroup
	// started counts the commands, and so gives each its id.
	started atomic.Int64
	// forwarded holds the addresses that have a tunnel.
	forwarded sync.Map
	// connections holds each net.Conn, so that Close can close it, busy or not.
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
		HTTP2:           &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: patience},
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			conn, err := link.Dial(c.lifetime)
			if err != nil {
				return nil, err
			}
			c.connections.Store(conn, true)
			return conn, nil
		},
	}

	uid, err := call[int](ctx, c, pathOpen, openRequest{Version: protocolVersion, Layout: layout})
	if err != nil {
		c.Close()
		return nil, err
	}
	c.UID = uid
	return c, nil
}

// Close stops following the container's processes. No output is written afterwards.
func (c *Client) Close() {
	c.stop()
	for conn := range c.connections.Range {
		_ = conn.(net.Conn).Close()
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

// requestOnce makes one request. Its error means that no reply came.
func requestOnce[Out any](ctx context.Context, c *Client, path string, body io.Reader) (reply[Out], error) {
	var answer reply[Out]
	response, err := c.post(ctx, path, body)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusUnauthorized {
		return answer, errTokenRefused
	}
	err = gob.NewDecoder(response.Body).Decode(&answer)
	return answer, err
}

// exchange repeats a request until the agent answers it, or can never do so. Body makes the body of each request.
func exchange[Out any](ctx context.Context, c *Client, path string, body func() io.Reader) (Out, error) {
	var none Out
	var failingSince time.Time
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		began := time.Now()
		answer, err := requestOnce[Out](ctx, c, path, body())
		// A poll that lasted had been connected and waiting, so its failure is a new one.
		wasConnected := path == pathPoll && time.Since(began) > time.Second
		switch {
		case err == nil && answer.Err != nil:
			return answer.Out, answer.Err
		case err == nil:
			return answer.Out, nil
		case errors.Is(err, errTokenRefused):
			return none, err
		case failingSince.IsZero() || wasConnected:
			failingSince = time.Now()
			pause = firstPause
		case time.Since(failingSince) > patience/2 && c.link.Paused != nil && c.link.Paused(ctx):
			failingSince = time.Now()
		case time.Since(failingSince) > patience:
			return none, fmt.Errorf("the container's agent has not answered for %v: %w", patience, err)
		}

		if err := c.link.Gone(ctx); err != nil {
			return none, sandbox.CancelledOr(ctx, err)
		}
		if !notify.Sleep(ctx, pause) {
			return none, context.Cause(ctx)
		}
	}
}

// call is exchange for a request whose body is one value.
func call[Out, In any](ctx context.Context, c *Client, path string, in In) (Out, error) {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(in); err != nil {
		var none Out
		return none, err
	}
	return exchange[Out](ctx, c, path, func() io.Reader { return bytes.NewReader(encoded.Bytes()) })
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
