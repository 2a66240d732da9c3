package hookclient

import (
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"baton/internal/sandbox/agent"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// process is one call of the hook.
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

func (p *process) stream(to io.Writer) *lines {
	return &lines{each: func(line string) { p.write(to, line) }}
}

func (p *process) end(command sandbox.Command) {
	_ = command.Stdout.Close()
	_ = command.Stderr.Close()
	close(p.drained)
}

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
	var said []string
	_, err := s.chat(ctx, RunScriptStep, s.agentCall(args...), func(line string) {
		said = append(said[max(len(said)-5, 0):], strings.TrimSpace(line))
	})
	if fault, ok := errors.AsType[*result.Fault](err); ok {
		fault.Evidence = said
	}
	return err
}

// reports reads a step's standard output, in which the agent's two reports enclose what the step wrote.
type reports struct {
	voice
	mark    string
	started chan agent.Report
	last    agent.Report
	running bool
	pass    func(text string)
}

func (r *reports) read(line string) {
	text, encoded, marked := strings.Cut(line, r.mark)
	if r.running || !r.hears(text) {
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

func (s *hookSandbox) startStep(ctx context.Context, command sandbox.Command) (sandbox.Process, error) {
	id := rand.Text()
	p := newProcess()
	r := &reports{
		mark:    "\x1ebaton-" + id,
		started: make(chan agent.Report, 1),
		pass:    func(text string) { p.write(command.Stdout, text) },
	}
	text, _ := json.Marshal(agent.Step{
		Mark:    r.mark,
		Program: command.Program,
		Args:    command.Args,
		Dir:     command.Dir,
		Service: command.Service,
	}) // plain data
	file := filepath.Join(s.onHost.Temp, id+".json")
	if err := os.WriteFile(file, text, 0o644); err != nil {
		return nil, err
	}
	args := s.agentCall(agent.ModeStep, path.Join(s.layout.Temp, id+".json"))
	args.Env = variables(command.Env)
	args.PrependPath = command.Path
	calling, hangUp := context.WithCancel(s.lifetime)
	s.working.Go(func() {
		defer hangUp()
		stdout := &lines{each: r.read}
		stderr := p.stream(command.Stderr)
		_, err := s.call(calling, RunScriptStep, args, stdout, stderr)
		stdout.flush()
		stderr.flush()
		_ = os.Remove(file) // so that no hook copies it again
		lost := r.fault(RunScriptStep, err)
		lost.SandboxLost = true
		p.exited <- *cmp.Or(r.last.Exit, &sandbox.Exit{Code: -1, Err: lost})
		if r.last.Held {
			<-s.lifetime.Done()
		}
		if r.last.PID != 0 || r.last.Exit != nil {
			p.end(command)
		}
		close(r.started)
	})
	defer context.AfterFunc(ctx, hangUp)()
	switch first, reported := <-r.started; {
	case !reported:
		return nil, cmp.Or(context.Cause(ctx), (<-p.exited).Err)
	case first.NotFound:
		return nil, fmt.Errorf("%s: %w", command.Program, sandbox.ErrNotFound)
	case first.Failure != "":
		return nil, errors.New(first.Failure)
	default:
		p.signal = func(signal sandbox.Signal) {
			if signal == sandbox.Kill {
				time.AfterFunc(10*time.Second, hangUp) // in case it does not get through
			}
			s.working.Go(func() {
				_ = s.chore(calling, agent.ModeSignal, agent.StepSignal(signal), strconv.Itoa(first.PID))
			}) // it may have ended
		}
	}
	return p, nil
}

// startAction has no agent, since only the hook knows the image's entrypoint. So it takes the exit code from the hook's words.
func (s *hookSandbox) startAction(command sandbox.Command) sandbox.Process {
	step := &Container{
		Image:            command.Action.Image,
		EntryPoint:       command.Program,
		EntryPointArgs:   cutAtSpaces(command.Args),
		WorkingDirectory: command.Dir,
		Env:              variables(command.Env),
		UserMounts:       []Mount{},
	}
	if step.Image == "" {
		step.Dockerfile = s.hostPath(command.Action.Dockerfile)
	}
	for inside, outside := range command.Action.Mounts {
		step.SystemMounts = append(step.SystemMounts, Mount{Source: s.hostPath(outside), Target: inside})
	}
	calling, hangUp := context.WithCancel(s.lifetime)
	p := newProcess()
	p.signal = func(sandbox.Signal) { hangUp() }
	s.working.Go(func() {
		defer hangUp()
		// The hook's errors are those that nothing of the step's follows.
		var held []string
		stdout := &lines{each: func(line string) {
			held = append(held, line)
			if !new(voice).hears(line) || len(held) > 100 {
				p.write(command.Stdout, strings.Join(slices.DeleteFunc(held, func(line string) bool {
					return strings.HasPrefix(line, "[command]")
				}), ""))
				held = nil
			}
		}}
		stderr := p.stream(command.Stderr)
		_, err := s.call(calling, RunContainerStep, Args{Container: step}, stdout, stderr)
		stdout.flush()
		stderr.flush()
		if err == nil {
			p.write(command.Stdout, strings.Join(held, ""))
		}
		p.end(command)
		p.exited <- exitOfAction(err, held)
	})
	return p
}

func exitOfAction(err error, lastLines []string) sandbox.Exit {
	var said voice
	for _, line := range lastLines {
		said.hears(line)
	}
	failed, exited := errors.AsType[*exec.ExitError](err)
	code := regexp.MustCompile(`exit code (\d+)`).FindStringSubmatch(strings.Join(said.errors, " "))
	switch {
	case err == nil:
		return sandbox.Exit{}
	case code != nil && code[1] != "125": // which is Docker's own failure
		number, _ := strconv.Atoi(code[1])
		return sandbox.Exit{Code: number}
	case exited && (len(said.errors) == 0 || failed.ExitCode() > 1):
		return sandbox.Exit{Code: failed.ExitCode()}
	}
	return sandbox.Exit{Code: -1, Err: said.fault(RunContainerStep, err)}
}
