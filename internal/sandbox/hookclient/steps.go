package hookclient

import (
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"baton/internal/sandbox/agent"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// process is a step, which is one call of the hook.
type process struct {
	signal  func(sandbox.Signal)
	exited  chan sandbox.Exit
	drained chan struct{}
	// turn keeps the hook's two streams from being written at once.
	turn sync.Mutex
}

func newProcess() *process {
	return &process{exited: make(chan sandbox.Exit, 1), drained: make(chan struct{})}
}

func (p *process) Signal(signal sandbox.Signal) { p.signal(signal) }
func (p *process) Exited() <-chan sandbox.Exit  { return p.exited }
func (p *process) Drained() <-chan struct{}     { return p.drained }

func (p *process) write(to io.Writer, text string) {
	p.turn.Lock()
	defer p.turn.Unlock()
	_, _ = to.Write([]byte(text))
}

// stream returns a writer that passes whole lines on to one of the command's streams.
func (p *process) stream(to io.Writer) *lines {
	return &lines{each: func(line string) { p.write(to, line) }}
}

// end closes the command's streams.
func (p *process) end(command sandbox.Command) {
	_ = command.Stdout.Close()
	_ = command.Stderr.Close()
	close(p.drained)
}

// agentCall returns the arguments of a RunScriptStep that runs a mode of the agent.
func (s *hookSandbox) agentCall(args ...string) Args {
	return Args{Container: &Container{
		EntryPoint:       s.agent[0],
		EntryPointArgs:   cutAtSpaces(slices.Concat(s.agent[1:], args)),
		WorkingDirectory: "/",
		Env:              map[string]string{},
	}}
}

// chore runs a mode of the agent in the job's container.
func (s *hookSandbox) chore(ctx context.Context, args ...string) error {
	const evidenceLines = 6
	var said []string
	_, err := s.hook.callAndLog(ctx, RunScriptStep, s.agentCall(args...), func(line string) {
		said = append(said[max(len(said)+1-evidenceLines, 0):], strings.TrimSpace(line))
	})
	if fault, ok := errors.AsType[*result.Fault](err); ok {
		fault.Evidence = said
	}
	return err
}

// reports reads a step's standard output, in which the agent's two reports enclose what the step wrote.
type reports struct {
	// said holds the hook's errors. Only lines outside the two reports can be the hook's.
	said hookErrors
	mark string
	// started gets the first report. It is closed when the hook has ended.
	started chan agent.Report
	last    agent.Report
	// running is true between the two reports.
	running bool
	pass    func(text string)
}

func (r *reports) read(line string) {
	text, encoded, marked := strings.Cut(line, r.mark)
	if r.running || !r.said.absorb(text) {
		r.pass(text)
	}
	var next agent.Report
	if marked && json.Unmarshal([]byte(encoded), &next) == nil {
		if r.last == (agent.Report{}) {
			r.started <- next
		}
		r.last = next
		r.running = next.PID != 0
	}
}

// startStep runs a command under the agent in the job's container. It returns once the agent has reported the start.
func (s *hookSandbox) startStep(ctx context.Context, command sandbox.Command) (sandbox.Process, error) {
	id := rand.Text()
	p := newProcess()
	r := &reports{
		mark:    "\x1ebaton-" + id,
		started: make(chan agent.Report, 1),
		pass:    func(text string) { p.write(command.Stdout, text) },
	}
	step := agent.Step{Mark: r.mark, Program: command.Program, Args: command.Args, Dir: command.Dir, Service: command.Service}
	text, _ := json.Marshal(step) // Plain data always encodes.
	name := id + ".json"
	if err := os.WriteFile(filepath.Join(s.onHost.Temp, name), text, 0o644); err != nil {
		return nil, err
	}

	calling, hangUp := context.WithCancel(s.lifetime)
	s.working.Go(func() {
		defer hangUp()
		s.followStep(calling, name, command, p, r)
	})
	stopWatching := context.AfterFunc(ctx, hangUp)
	defer stopWatching()

	first, reported := <-r.started
	switch {
	case !reported:
		exit := <-p.exited
		return nil, sandbox.CancelledOr(ctx, exit.Err)
	case first.NotFound:
		return nil, fmt.Errorf("%s: %w", command.Program, sandbox.ErrNotFound)
	case first.Failure != "":
		return nil, errors.New(first.Failure)
	}

	p.signal = func(signal sandbox.Signal) {
		const killPatience = 10 * time.Second
		if signal == sandbox.Kill {
			time.AfterFunc(killPatience, hangUp) // The signal may not get through.
		}
		s.working.Go(func() {
			// This fails if the step has ended meanwhile.
			_ = s.chore(calling, agent.ModeSignal, agent.StepSignal(signal), strconv.Itoa(first.PID))
		})
	}
	return p, nil
}

// followStep calls the hook for the agent.Step in a file of the temporary folder, and gives p its output and its exit.
func (s *hookSandbox) followStep(ctx context.Context, name string, command sandbox.Command, p *process, r *reports) {
	args := s.agentCall(agent.ModeStep, path.Join(s.layout.Temp, name))
	args.Env = variables(command.Env)
	args.PrependPath = command.Path
	stdout := &lines{each: r.read}
	stderr := p.stream(command.Stderr)
	_, err := s.hook.call(ctx, RunScriptStep, args, stdout, stderr)
	stdout.flush()
	stderr.flush()
	_ = os.Remove(filepath.Join(s.onHost.Temp, name)) // Otherwise a hook might copy it again for each later step.

	if r.last.Exit != nil {
		p.exited <- *r.last.Exit
	} else {
		lost := r.said.fault(RunScriptStep, err)
		lost.SandboxLost = true
		p.exited <- sandbox.Exit{Code: -1, Err: lost}
	}
	if r.last.Held {
		<-s.lifetime.Done() // A child of the step has the output open until the sandbox closes.
	}
	if hasStarted := r.last.PID != 0 || r.last.Exit != nil; hasStarted {
		p.end(command)
	}
	close(r.started)
}
