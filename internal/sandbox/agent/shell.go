package agent

import (
	"baton/internal/sandbox"
	"baton/internal/sandbox/host"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

// prepareShell hands a command over in a private file, since an exec's environment would pass through the engine.
func (s *server) prepareShell(_ context.Context, c command) (string, error) {
	file, err := os.CreateTemp(s.opened().Layout().Temp, "shell-")
	if err != nil {
		return "", err
	}
	if err := errors.Join(gob.NewEncoder(file).Encode(c), file.Close()); err != nil {
		return "", fmt.Errorf("write the shell's command: %w", err)
	}
	return file.Name(), nil
}

// shell runs the command that prepareShell left in a file, and removes that file.
func shell(ctx context.Context, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	var c command
	if err := errors.Join(gob.NewDecoder(file).Decode(&c), file.Close(), os.Remove(path)); err != nil {
		return fmt.Errorf("read the shell's command: %w", err)
	}

	signal.Notify(make(chan os.Signal, 1), syscall.SIGINT) // Ctrl-C is meant for the shell.
	box, err := host.Here(sandbox.Layout{Workspace: c.Dir})
	if err != nil {
		return err
	}
	return box.Interact(ctx, c.local())
}

// PrepareShell leaves a command for `agent shell` to run on a terminal, and returns the argument that names it.
func (c *Client) PrepareShell(ctx context.Context, local sandbox.Command) (string, error) {
	return call[string](ctx, c, pathPrepare, c.newCommand(local))
}
