package agent

import (
	"baton/internal/sandbox"
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// maxBacklog is how much unacknowledged output makes a process wait.
	maxBacklog = 4 << 20
	// batchSize is about how much one answer holds: little, so that even a connection that keeps breaking gets some through.
	batchSize = 48 << 10
	// gathering is how long an answer waits for the exit, so that a short step takes one round trip.
	gathering = 10 * time.Millisecond
	// lastWords is how long an exit waits for the output before it, so that they arrive in order.
	lastWords = 200 * time.Millisecond
)

// process keeps a command's events until the client has them.
type process struct {
	// started is done once Process and err are set.
	started sync.WaitGroup
	sandbox.Process
	err error

	mu      sync.Mutex
	changed sync.Cond
	events  []event
	// first is the number of events[0].
	first    int64
	backlog  int
	released bool
}

// start returns the first events, if they come soon.
func (s *server) start(ctx context.Context, c command) ([]event, error) {
	s.mu.Lock()
	p, repeated := s.processes[c.ID]
	if !repeated {
		p = &process{}
		p.changed.L, s.processes[c.ID] = &p.mu, p
		p.started.Add(1)
	}
	s.mu.Unlock()
	if !repeated {
		local := c.local()
		local.Stdout = stream{p, false}
		local.Stderr = stream{p, true}
		s.listen(ctx, c.Service)
		p.Process, p.err = s.opened().Start(context.WithoutCancel(ctx), local)
		if p.err == nil {
			go p.follow(s.opened(), slices.Collect(maps.Keys(c.Files))) // it ends with the process
		}
		p.started.Done()
	}
	p.started.Wait()
	if p.err != nil {
		return nil, p.err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.gather(ctx, 0), nil
}

func (s *server) process(id int64) (*process, error) {
	s.mu.Lock()
	p := s.processes[id]
	s.mu.Unlock()
	if p == nil {
		return nil, errors.New("the agent knows no such process; was the container restarted?")
	}
	p.started.Wait()
	return p, p.err
}

func (s *server) allProcesses() []*process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.processes))
}

func (p *process) follow(box sandbox.Sandbox, files []string) {
	exit := <-p.Exited()
	select {
	case <-p.Drained():
		sizes, _ := box.Sizes(files...) // without them, the client asks
		exit.Sizes = map[string]int64{}
		for i, size := range sizes {
			exit.Sizes[files[i]] = size
		}
		p.add(event{Exit: &exit, Drained: true})
	case <-time.After(lastWords):
		p.add(event{Exit: &exit})
		<-p.Drained()
		p.add(event{Drained: true})
	}
}

func (p *process) add(e event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.backlog > maxBacklog && !p.released {
		p.changed.Wait()
	}
	p.events = append(p.events, e)
	p.backlog = p.backlog + len(e.Stdout) + len(e.Stderr)
	p.changed.Broadcast()
}

// release stops holding the process up for a client that will not come back.
func (p *process) release() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.released = true
	p.changed.Broadcast()
}

type stream struct {
	*process
	stderr bool
}

func (s stream) Write(data []byte) (int, error) {
	for piece := range slices.Chunk(bytes.Clone(data), batchSize) {
		if s.stderr {
			s.add(event{Stderr: piece})
		} else {
			s.add(event{Stdout: piece})
		}
	}
	return len(data), nil
}

func (stream) Close() error { return nil }

// await needs the lock.
func (p *process) await(ctx context.Context, holds func() bool) {
	defer context.AfterFunc(ctx, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.changed.Broadcast()
	})()
	for !holds() && ctx.Err() == nil {
		p.changed.Wait()
	}
}

// poll waits for events.
func (s *server) poll(ctx context.Context, in pollRequest) ([]event, error) {
	p, err := s.process(in.ID)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for ; p.first < in.From && len(p.events) > 0; p.first++ {
		p.backlog -= len(p.events[0].Stdout) + len(p.events[0].Stderr)
		p.events[0], p.events = event{}, p.events[1:]
	}
	p.changed.Broadcast()
	p.await(ctx, func() bool { return len(p.events) > 0 })
	return p.gather(ctx, in.From), nil
}

// gather needs the lock.
func (p *process) gather(ctx context.Context, from int64) (batch []event) {
	briefly, done := context.WithTimeout(ctx, gathering)
	defer done()
	p.await(briefly, func() bool {
		return p.backlog >= batchSize || len(p.events) > 0 && p.events[len(p.events)-1].Drained
	})
	for size := 0; len(batch) < len(p.events) && size < batchSize && p.first == from; {
		e := p.events[len(batch)]
		batch = append(batch, e)
		size = size + len(e.Stdout) + len(e.Stderr)
	}
	return batch
}

func (s *server) signal(_ context.Context, in signalRequest) (bool, error) {
	p, err := s.process(in.ID)
	if err == nil {
		p.Signal(in.Signal)
	}
	return true, err
}
