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

// wantsRetry offers a shell with the environment and the folder of the stage's failed process.
func (s *stage) wantsRetry(ctx context.Context) bool {
	if s.Debugger == nil || s.started == nil || s.task.Background || s.cancelled.Err() != nil || conclusionOf(s.fault) != result.Failure {
		return false
	}
	if tolerant, _ := s.task.ContinueOnError.Eval(s); tolerant.True() || s.fault.Cause == result.CauseExecutor || s.fault.SandboxLost || s.started.Action != nil {
		return false
	}
	ctx, stop := s.untilCancelled(ctx)
	defer stop()
	failure := s.hideText(fmt.Sprintf("Step '%s' of %s failed: %s", s.record.Name, s.spec.Leg.Name, s.fault.Message))
	retry := s.Debugger.Debug(ctx, failure, func() (err error) {
		for _, program := range []string{"bash", "sh", "pwsh"} {
			command := sandbox.Command{Program: program, Dir: s.started.Dir, Env: s.started.Env, Path: s.started.Path}
			err = s.sandbox.Interact(ctx, command)
			if !errors.Is(err, sandbox.ErrNotFound) {
				break
			}
		}
		return err
	})
	if retry {
		s.notice(fmt.Sprintf("Step '%s' failed, and was run again from the debug shell.", s.record.Name))
		// The shell's variables name the old command files, and what it wrote there is not the step's.
		s.fault = nil
		s.files = nil
		s.started = nil
	}
	return retry
}
