package docker

import (
	"baton/internal/sandbox"
	"baton/internal/sandbox/agent"
	"context"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/moby/moby/client"
	"github.com/muesli/cancelreader"
	"golang.org/x/term"
)

// Interact joins the user's terminal to one in the container.
func (b *agentContainer) Interact(ctx context.Context, command sandbox.Command) error {
	command.Env = slices.Concat(b.env, []string{"TERM=" + os.Getenv("TERM")}, command.Env)
	prepared, err := b.PrepareShell(ctx, command)
	if err != nil {
		return err
	}
	// A plain read would still be waiting afterwards, and swallow what the user types next.
	keys, err := cancelreader.NewReader(os.Stdin)
	if err != nil {
		return err
	}
	defer keys.Close()
	attached, id, err := b.exec(ctx, client.ExecCreateOptions{AttachStdin: true, TTY: true}, agent.ModeShell, prepared)
	if err != nil {
		return err
	}
	defer attached.Close()
	defer context.AfterFunc(ctx, attached.Close)()

	terminal := int(os.Stdin.Fd())
	if state, err := term.MakeRaw(terminal); err == nil {
		defer func() { _ = term.Restore(terminal, state) }()
	}
	if width, height, err := term.GetSize(terminal); err == nil {
		size := client.ExecResizeOptions{Width: uint(width), Height: uint(height)}
		_, _ = b.engine.ExecResize(ctx, id, size) // The shell works at any size.
	}

	var typing sync.WaitGroup
	typing.Go(func() { _, _ = io.Copy(attached.Conn, keys) })
	_, err = io.Copy(os.Stdout, attached.Reader)
	keys.Cancel()
	typing.Wait()
	return err
}
