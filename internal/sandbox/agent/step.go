package agent

import (
	"baton/internal/sandbox"
	"baton/internal/sandbox/host"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
)

// Step is a command for a container that can only be reached through a container hook. Its variables are the agent's own.
type Step struct {
	// Mark comes before each Report, which ends with its line.
	Mark                  string
	Program, Dir, Service string
	Args                  []string
}

// Report is what a hook's protocol has no place for. The first has a PID or a Failure, and the second an Exit.
type Report struct {
	PID      int
	Failure  string
	NotFound bool
	Exit     *sandbox.Exit
	// Held says that a child of the step still has its output open.
	Held bool
}

// StepSignal is the word for ModeSignal that has ModeStep pass a signal on.
func StepSignal(signal sandbox.Signal) string { return [...]string{"INT", "TERM", "HUP"}[signal] }

// turnTaker writes to standard output when no report is being written.
type turnTaker struct{ sync.Mutex }

func (t *turnTaker) Write(p []byte) (int, error) {
	t.Lock()
	defer t.Unlock()
	return os.Stdout.Write(p)
}

func (*turnTaker) Close() error { return nil }

// runStep itself succeeds whatever the step does, so that the hook has nothing to echo.
func runStep(ctx context.Context, path string) error {
	var step Step
	text, err := os.ReadFile(path)
	if err = cmp.Or(err, json.Unmarshal(text, &step)); err != nil {
		return err
	}
	var out turnTaker
	tell := func(r Report) error {
		text, _ := json.Marshal(r) // plain data
		_, err := fmt.Printf("%s%s\n", step.Mark, text)
		return err
	}
	signals := make(chan os.Signal, 3)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	_ = os.MkdirAll(os.Getenv("HOME"), 0o777) // a hook that copies files leaves an empty folder out
	box, err := host.Here(sandbox.Layout{Workspace: "/", Temp: step.Dir})
	var process sandbox.Process
	out.Lock()
	if err == nil {
		process, err = box.Start(ctx, sandbox.Command{
			Program: step.Program,
			Args:    step.Args,
			Dir:     step.Dir,
			Service: step.Service,
			Stdout:  &out,
			Stderr:  stderrKeptOpen{},
		})
	}
	if err != nil {
		return tell(Report{Failure: err.Error(), NotFound: errors.Is(err, sandbox.ErrNotFound)})
	}
	err = tell(Report{PID: os.Getpid()})
	for out.Unlock(); ; {
		select {
		case received := <-signals:
			process.Signal(map[os.Signal]sandbox.Signal{
				syscall.SIGTERM: sandbox.Terminate,
				syscall.SIGHUP:  sandbox.Kill,
			}[received])
		case exit := <-process.Exited():
			last := Report{Exit: &exit, Held: !sandbox.AwaitOutput(process, 5*lastWords, &out.Mutex)}
			exit.Err = nil // which is only ever that of waiting
			out.Lock()
			return cmp.Or(err, tell(last))
		}
	}
}

type stderrKeptOpen struct{ sandbox.Discard }

func (stderrKeptOpen) Write(p []byte) (int, error) { return os.Stderr.Write(p) }
