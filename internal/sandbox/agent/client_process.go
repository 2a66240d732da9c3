package agent

import (
	"baton/internal/sandbox"
	"context"
	"io"
	"time"
)

// newCommand gives a command its id, and the form in which it is sent.
func (c *Client) newCommand(local sandbox.Command) command {
	return command{
		ID:      c.started.Add(1),
		Program: local.Program,
		Dir:     local.Dir,
		Service: local.Service,
		Args:    local.Args,
		Env:     local.Env,
		Path:    local.Path,
		Files:   local.Files,
	}
}

// Start runs a process in the container.
func (c *Client) Start(_ context.Context, local sandbox.Command) (sandbox.Process, error) {
	// The caller's context is not used, because a process that may have started must be followed.
	sent := c.newCommand(local)
	first, err := call[[]event](c.lifetime, c, pathStart, sent)
	if err != nil {
		return nil, err
	}
	c.forward(local.Service)
	p := &remoteProcess{client: c, id: sent.ID, exited: make(chan sandbox.Exit, 1), drained: make(chan struct{})}
	c.working.Go(func() { p.follow(first, local.Stdout, local.Stderr) })
	return p, nil
}

// remoteProcess is the client's view of a process in the container.
type remoteProcess struct {
	client  *Client
	id      int64
	exited  chan sandbox.Exit
	drained chan struct{}
}

func (p *remoteProcess) Exited() <-chan sandbox.Exit { return p.exited }

func (p *remoteProcess) Drained() <-chan struct{} { return p.drained }

func (p *remoteProcess) Signal(signal sandbox.Signal) {
	const timeout = 5 * time.Second
	ctx, stop := context.WithTimeout(p.client.lifetime, timeout)
	defer stop()
	// If the agent is gone, follow reports that.
	_, _ = call[bool](ctx, p.client, pathSignal, signalRequest{ID: p.id, Signal: signal})
}

// follow passes on the given events and then polls for more, until the output has ended.
func (p *remoteProcess) follow(events []event, stdout, stderr io.WriteCloser) {
	defer close(p.drained)
	defer stderr.Close()
	defer stdout.Close()
	var next int64
	exited := false
	for {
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
		events, err = call[[]event](p.client.lifetime, p.client, pathPoll, pollRequest{ID: p.id, From: next})
		if err != nil {
			events = []event{{Exit: &sandbox.Exit{Code: -1, Err: err}, Drained: true}}
		}
	}
}
