package job

import (
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"context"
	"errors"
	"fmt"
)

// Debugger lets the user look into a step that failed.
type Debugger interface {
	// Debug is given masked text, and a function that runs a shell on the terminal. It reports whether to run the step again.
	Debug(ctx context.Context, failure string, shell func() error) (retry bool)
}

// debugShell offers the user a shell with the environment and the folder of a process that has failed.
type debugShell struct {
	// debugger is nil if the user has not asked for a shell.
	debugger Debugger
	box      sandbox.Sandbox
	clock    *clock
	report   *reporter
	jobName  string
}

// wantsRetry offers the shell if the stage has failed. It reports whether to run the stage again, and if so resets it.
func (d *debugShell) wantsRetry(ctx context.Context, s *stage) bool {
	if d.debugger == nil || d.clock.isCancelled() || !isDebuggable(s) {
		return false
	}
	ctx, stop := d.clock.untilCancelled(ctx)
	defer stop()
	name := s.record.step.Name
	failure := s.record.hideText(fmt.Sprintf("Step '%s' of %s failed: %s", name, d.jobName, s.fault.Message))
	if !d.debugger.Debug(ctx, failure, func() error { return d.interact(ctx, s.started) }) {
		return false
	}

	d.report.notice(fmt.Sprintf("Step '%s' failed, and was run again from the debug shell.", name))
	s.fault = nil
	s.started = nil
	// The shell's variables name the old command files, and what the user wrote there is not the step's.
	s.files = nil
	return true
}

// isDebuggable reports whether a foreground process in the job's own sandbox has failed the stage, in a way that counts.
func isDebuggable(s *stage) bool {
	if s.started == nil || s.started.Action != nil || s.task.step.Background {
		return false
	}
	if conclusionOf(s.fault) != result.Failure || s.fault.Cause == result.CauseExecutor || s.fault.SandboxLost {
		return false
	}
	tolerant, _ := s.task.step.ContinueOnError.Eval(s) // A mistake in it is reported when the stage settles.
	return !tolerant.True()
}

// interact runs the first shell that the sandbox has.
func (d *debugShell) interact(ctx context.Context, failed *sandbox.Command) error {
	var err error
	for _, program := range []string{"bash", "sh", "pwsh"} {
		err = d.box.Interact(ctx, sandbox.Command{Program: program, Dir: failed.Dir, Env: failed.Env, Path: failed.Path})
		if !errors.Is(err, sandbox.ErrNotFound) {
			break
		}
	}
	return err
}
