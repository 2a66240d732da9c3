package job

import (
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Patience is how long a job waits for its processes.
type Patience struct {
	// AfterInterrupt and AfterTerminate pace the signals that stop a step.
	AfterInterrupt, AfterTerminate time.Duration
	// ForOutput is how long a step's children may hold its output open once it has exited.
	ForOutput time.Duration
}

func defaultPatience() Patience {
	return Patience{7500 * time.Millisecond, 2500 * time.Millisecond, 5 * time.Second}
}

// execute runs a step's process, with its output and its command files.
func (s *stage) execute(ctx context.Context, command sandbox.Command) error {
	ctx, stop := s.stoppable(ctx)
	defer stop()
	if err := cmp.Or(context.Cause(ctx), s.createFiles(&command)); err != nil {
		return err
	}
	out := s.newOutput()
	command.Env = s.processEnv(command.Env)
	if command.Action == nil {
		command.Path = s.vars.path
	}
	if err := s.authorize(ctx, &command); err != nil {
		return err
	}
	command.Stdout = out.newStream()
	command.Stderr = out.newStream()
	process, err := s.sandbox.Start(ctx, command)
	if err != nil {
		return s.startError(err, command)
	}
	s.started = &command
	s.prepareFiles()
	exit, stopped := s.supervise(ctx, process)
	s.measure(exit)
	commandErr := out.detach()
	fileErr := s.readFiles(exit.Sizes)
	switch {
	case stopped != nil:
		fault := Classify(stopped)
		fault.ExitCode = &exit.Code
		return fault
	case exit.Err != nil:
		return exit.Err
	case exit.Code != 0:
		return ExitFault(exit)
	}
	return cmp.Or(commandErr, fileErr)
}

// startError tells the workflow's mistakes from the sandbox's failures.
func (s *stage) startError(err error, command sandbox.Command) error {
	_, named := errors.AsType[*result.Fault](err)
	switch {
	case named:
	case command.Action == nil && s.isMissing(command.Dir):
		return s.mistake(fmt.Sprintf("The working directory '%s' does not exist", s.relative(command.Dir)), "check out the repository or create it in an earlier step")
	case errors.Is(err, syscall.E2BIG):
		largest := slices.MaxFunc(command.Env, func(a, b string) int { return len(a) - len(b) })
		name, _, _ := strings.Cut(largest, "=")
		return s.mistake(fmt.Sprintf("The environment is too large to start a process; %s alone has %d bytes", name, len(largest)), "pass large values in a file")
	case slices.ContainsFunc(command.Env, func(entry string) bool { return strings.Contains(entry, "\x00") }):
		return s.mistake("An environment variable holds a NUL byte", "pass binary data in a file")
	}
	return err
}

// supervise waits for a process. If ctx ends first it stops the process, and returns the cause.
func (s *stage) supervise(ctx context.Context, process sandbox.Process) (sandbox.Exit, error) {
	select {
	case exit := <-process.Exited():
		if _, drained := await(process.Drained(), s.Patience.ForOutput, ctx.Done()); !drained {
			s.trace("A child of the step still holds its output; it may run until the job ends.")
		}
		return exit, nil
	case <-ctx.Done():
	}
	exit := s.stop(process)
	// The step's children go with it; their last words are still logged.
	process.Signal(sandbox.Terminate)
	if _, drained := await(process.Drained(), s.Patience.AfterTerminate, s.lifetime.Done()); !drained {
		process.Signal(sandbox.Kill)
		await(process.Drained(), s.Patience.AfterTerminate/10, nil)
	}
	return exit, context.Cause(ctx)
}

// stop sends GitHub's sequence of signals, and hurries through it once the job is killed.
func (s *stage) stop(process sandbox.Process) sandbox.Exit {
	for signal, patience := range [...]time.Duration{
		sandbox.Interrupt: s.Patience.AfterInterrupt,
		sandbox.Terminate: s.Patience.AfterTerminate,
	} {
		process.Signal(sandbox.Signal(signal))
		if exit, ended := await(process.Exited(), patience, s.lifetime.Done()); ended {
			return exit
		}
	}
	process.Signal(sandbox.Kill)
	exit, ended := await(process.Exited(), time.Minute, nil)
	if !ended {
		return sandbox.Exit{Code: -1} // closing the sandbox names what would not die
	}
	return exit
}

// await receives from events, unless patience runs out or giveUp closes first.
func await[T any](events <-chan T, patience time.Duration, giveUp <-chan struct{}) (event T, received bool) {
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case event = <-events:
		return event, true
	case <-timer.C:
	case <-giveUp:
	}
	return event, false
}
