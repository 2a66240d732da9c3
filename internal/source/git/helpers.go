package git

import (
	"baton/internal/base/logs"
	"baton/internal/base/proctree"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
)

// gitWithHelpers is like gitWithEnv, for a git that starts other programs, such as ssh or index-pack. They end with it.
func gitWithHelpers(ctx context.Context, dir string, env []string, args ...string) (string, error) {
	var out strings.Builder
	if err := runWithHelpers(ctx, command(ctx, dir, env, args...), &out); err != nil {
		return "", err
	}
	return strings.TrimSuffix(out.String(), "\n"), nil
}

// runWithHelpers runs a command and ends all that it has started. Its error holds the end of git's standard error.
func runWithHelpers(ctx context.Context, cmd *exec.Cmd, stdout io.Writer) error {
	var stderr tailWriter
	cmd.Stdout = stdout
	cmd.Stderr = &stderr
	err := proctree.Run(cmd)
	// ErrWaitDelay only says that a helper has outlived git, as one of ssh's shared connections does.
	if err == nil || errors.Is(err, exec.ErrWaitDelay) {
		return nil
	}
	if cause := context.Cause(ctx); cause != nil {
		return cause
	}
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		return err
	}
	return fmt.Errorf("git %s: %s", verbOf(cmd), bytes.TrimSpace(stderr.tail.Bytes()))
}

// tailWriter keeps the end of what is written to it. An origin can make git print without end.
type tailWriter struct{ tail logs.Tail }

func (w *tailWriter) Write(p []byte) (int, error) {
	w.tail.Add(p)
	return len(p), nil
}
