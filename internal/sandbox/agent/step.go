package agent

import (
	"baton/internal/sandbox"
	"baton/internal/sandbox/host"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"
)

// Step is a command for a container that can only be reached through a container hook. Its variables are the agent's own.
type Step struct {
	// Mark is printed before each Report. The Report takes up the rest of that line.
	Mark                  string
	Program, Dir, Service string
	Args                  []string
}

// Report holds what a hook's protocol has no place for. A step's first Report has a PID or a Failure, and its second an Exit.
type Report struct {
	PID      int
	Failure  string
	NotFound bool
	Exit     *sandbox.Exit
	// Held says that a child of the step still has its output open.
	Held bool
}

// StepSignal returns the word for ModeSignal that makes ModeStep pass a signal on to its step.
// SIGKILL cannot be caught, so SIGHUP stands for it.
func StepSignal(signal sandbox.Signal) string {
	names := [...]string{sandbox.Interrupt: "INT", sandbox.Terminate: "TERM", sandbox.Kill: "HUP"}
	return names[signal]
}

// signalForStep is the inverse of StepSignal.
func signalForStep(received os.Signal) sandbox.Signal {
	switch received {
	case syscall.SIGTERM:
		return sandbox.Terminate
	case syscall.SIGHUP:
		return sandbox.Kill
	}
	return sandbox.Interrupt
}

// sharedStdout is the standard output that a step shares with the reports on it. The step writes only while mu is free.
type sharedStdout struct{ mu sync.Mutex }

func (s *sharedStdout) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return os.Stdout.Write(p)
}

func (*sharedStdout) Close() error { return nil }

// runStep runs the Step in a file. It succeeds whatever the step does, so that the hook has no failure to repeat.
func runStep(ctx context.Context, path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var step Step
	if err := json.Unmarshal(text, &step); err != nil {
		return fmt.Errorf("read the step in %s: %w", path, err)
	}

	signals := make(chan os.Signal, 3)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)

	// The lock keeps the step's output from coming before the first report.
	var stdout sharedStdout
	stdout.mu.Lock()
	process, err := step.start(ctx, &stdout)
	if err != nil {
		return step.report(Report{Failure: err.Error(), NotFound: errors.Is(err, sandbox.ErrNotFound)})
	}
	// The step has started, so it is seen to its end even if this report cannot be written.
	reportErr := step.report(Report{PID: os.Getpid()})
	stdout.mu.Unlock()

	exit := awaitExit(process, signals)
	exit.Err = nil // This could only be an error in waiting, and JSON cannot carry it.
	drained := sandbox.AwaitOutput(process, 5*lastWords, &stdout.mu)
	// The lock is never released, so that no output follows the last report.
	stdout.mu.Lock()
	return errors.Join(reportErr, step.report(Report{Exit: &exit, Held: !drained}))
}

func (s Step) start(ctx context.Context, stdout io.WriteCloser) (sandbox.Process, error) {
	_ = os.MkdirAll(os.Getenv("HOME"), 0o777) // A hook that copies files leaves an empty folder out.
	box, err := host.Here(sandbox.Layout{Workspace: "/", Temp: s.Dir})
	if err != nil {
		return nil, err
	}
	return box.Start(ctx, sandbox.Command{
		Program: s.Program,
		Args:    s.Args,
		Dir:     s.Dir,
		Service: s.Service,
		Stdout:  stdout,
		Stderr:  stderrKeptOpen{},
	})
}

func (s Step) report(r Report) error {
	text, _ := json.Marshal(r) // Plain data always encodes.
	_, err := fmt.Printf("%s%s\n", s.Mark, text)
	return err
}

// awaitExit passes signals on to a process until it exits.
func awaitExit(process sandbox.Process, signals <-chan os.Signal) sandbox.Exit {
	for {
		select {
		case received := <-signals:
			process.Signal(signalForStep(received))
		case exit := <-process.Exited():
			return exit
		}
	}
}

// stderrKeptOpen is this process's standard error, which the end of the step's output does not close.
type stderrKeptOpen struct{}

func (stderrKeptOpen) Close() error { return nil }

func (stderrKeptOpen) Write(p []byte) (int, error) { return os.Stderr.Write(p) }
