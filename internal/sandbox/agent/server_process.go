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
	// batchSize is about how much output one answer holds.
	// It is small, so that even a connection that keeps breaking gets some answers through.
	batchSize = 48 << 10
	// gathering is how long an answer waits for the exit, so that a short step takes one round trip.
	gathering = 10 * time.Millisecond
	// lastWords is how long an exit waits for the output before it, so that they arrive in order.
	lastWords = 200 * time.Millisecond
)

// process is the agent's view of a process. It keeps the process's events until the client has acknowledged them.
type process struct {
	// started is done once running and err are set.
	started sync.WaitGroup
	running sandbox.Process
	err     error

	mu      sync.Mutex
	changed sync.Cond
	events  []event
	// first is the number of events[0].
	first int64
	// backlog is how many bytes of output the events hold.
	backlog int
	// released lifts the limit on the backlog.
	released bool
}

// start starts a command, unless one with its id has been started. It returns the first events, if they come soon.
func (s *server) start(ctx context.Context, c command) ([]event, error) {
	p, isNew := s.register(c.ID)
	if isNew {
		s.launch(ctx, p, c)
	}
	p.started.Wait()
	if p.err != nil {
		return nil, p.err
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	return p.gather(ctx, 0), nil
}

// register returns the process with an id. If that is new, the caller must launch it.
func (s *server) register(id int64) (p *process, isNew bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if known, ok := s.processes[id]; ok {
		return known, false
	}
	p = &process{}
	p.changed.L = &p.mu
	p.started.Add(1)
	s.processes[id] = p
	return p, true
}

func (s *server) launch(ctx context.Context, p *process, c command) {
	defer p.started.Done()
	local := c.local()
	local.Stdout = stream{process: p}
	local.Stderr = stream{process: p, stderr: true}
	s.listen(ctx, c.Service)
	p.running, p.err = s.opened().Start(context.WithoutCancel(ctx), local)
	if p.err == nil {
		go p.follow(s.opened(), slices.Collect(maps.Keys(c.Files))) // The goroutine ends with the process.
	}
}

// process returns the process with an id, once it has started.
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

// follow adds the events for the exit and for the end of the output. Files are those whose sizes the exit reports.
func (p *process) follow(box sandbox.Sandbox, files []string) {
	exit := <-p.running.Exited()
	select {
	case <-p.running.Drained():
		sizes, _ := box.Sizes(files...) // Without the sizes, the client asks for them.
		exit.Sizes = map[string]int64{}
		for i, size := range sizes {
			exit.Sizes[files[i]] = size
		}
		p.add(event{Exit: &exit, Drained: true})
	case <-time.After(lastWords):
		p.add(event{Exit: &exit})
		<-p.running.Drained()
		p.add(event{Drained: true})
	}
}

// add appends an event. It blocks while the client is too far behind, which holds the process up.
func (p *process) add(e event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.backlog > maxBacklog && !p.released {
		p.changed.Wait()
	}
	p.events = append(p.events, e)
	p.backlog += e.size()
	p.changed.Broadcast()
}

// release stops holding the process up for a client that will not come back.
func (p *process) release() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.released = true
	p.changed.Broadcast()
}

// stream turns what a process writes to its standard output or error into events.
type stream struct {
	process *process
	stderr  bool
}

func (s stream) Write(data []byte) (int, error) {
	for piece := range slices.Chunk(bytes.Clone(data), batchSize) {
		if s.stderr {
			s.process.add(event{Stderr: piece})
		} else {
			s.process.add(event{Stdout: piece})
		}
	}
	return len(data), nil
}

func (stream) Close() error { return nil }

// await waits until a condition holds or ctx ends. The caller must hold p.mu.
func (p *process) await(ctx context.Context, holds func() bool) {
	stop := context.AfterFunc(ctx, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.changed.Broadcast()
	})
	defer stop()
	for !holds() && ctx.Err() == nil {
		p.changed.Wait()
	}
}

// poll drops the events that the client has, and waits for the next ones.
func (s *server) poll(ctx context.Context, in pollRequest) ([]event, error) {
	p, err := s.process(in.ID)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.first < in.From && len(p.events) > 0 {
		p.backlog -= p.events[0].size()
		p.events[0] = event{} // This frees its output.
		p.events = p.events[1:]
		p.first++
	}
	p.changed.Broadcast()
	p.await(ctx, func() bool { return len(p.events) > 0 })
	return p.gather(ctx, in.From), nil
}

// gather waits briefly for a full batch or the last event, and returns a batch that begins with the event numbered from.
// It returns none to a stale request, whose events have been dropped. The caller must hold p.mu.
func (p *process) gather(ctx context.Context, from int64) []event {
	briefly, done := context.WithTimeout(ctx, gathering)
	defer done()
	p.await(briefly, func() bool {
		return p.backlog >= batchSize || len(p.events) > 0 && p.events[len(p.events)-1].Drained
	})
	if p.first != from {
		return nil
	}

	var batch []event
	size := 0
	for _, e := range p.events {
		if size >= batchSize {
			break
		}
		batch = append(batch, e)
		size += e.size()
	}
	return batch
}

func (s *server) signal(_ context.Context, in signalRequest) (bool, error) {
	p, err := s.process(in.ID)
	if err != nil {
		return false, err
	}
	p.running.Signal(in.Signal)
	return true, nil
}
