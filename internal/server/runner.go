package server

import (
	"baton/internal/base/notify"
	"baton/internal/base/usererr"
	"baton/internal/sandbox/host"
	"baton/internal/server/identity/access"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// maxSocketPath is the least that the systems allow.
const maxSocketPath = 103

// superviseRunner keeps the built-in runner going until ctx ends. That is a process of its own, so that its jobs outlive
// the server; and it comes in by a socket file, so that it finds the next server whatever that listens on.
func superviseRunner(ctx context.Context, config Config, tokens access.Store, serve func(net.Listener)) error {
	dir := filepath.Join(config.Dir, "runner")
	socket := filepath.Join(dir, "socket")
	if len(socket) > maxSocketPath {
		return fmt.Errorf("the path of its socket is too long; give --data a folder of up to %d bytes", maxSocketPath-len(socket)+len(config.Dir))
	}
	if err := cmp.Or(os.MkdirAll(dir, 0o700), os.RemoveAll(socket)); err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", socket)
	if err != nil {
		return err
	}
	serve(listener)
	config.Log.Warn("the built-in runner's jobs run as this user, and can read the server's data and secrets; unless you trust everyone who can push, use --local-runner=false")
	for wait := time.Second; ; wait = min(2*wait, time.Minute) {
		token, err := runnerToken(ctx, dir, tokens)
		if err != nil {
			return err
		}
		cmd := exec.CommandContext(context.WithoutCancel(ctx), config.Runner[0], append(slices.Clip(config.Runner[1:]), "--work-dir", dir)...)
		cmd.Env = append(slices.DeleteFunc(os.Environ(), isStorageKey(config)), "BATON_SERVER=unix://"+socket, "BATON_TOKEN="+token)
		cmd.Stderr = os.Stderr
		cmd.SysProcAttr = host.Apart()
		if ended := attend(ctx, cmd); ctx.Err() == nil {
			config.Log.Error("the built-in runner has stopped, and will be started again", "error", ended)
		}
		if !notify.Sleep(ctx, wait) {
			return nil
		}
	}
}

// isStorageKey picks the variables by which the server reaches its own storage, and which jobs must not inherit.
func isStorageKey(config Config) func(entry string) bool {
	return func(entry string) bool {
		return config.Storage.Database != "" && strings.HasPrefix(entry, "PG") || strings.HasPrefix(config.Storage.Blobs, "s3:") && strings.HasPrefix(entry, "AWS_")
	}
}

// runnerToken keeps the token that an earlier runner may still be using, unless it has been revoked.
func runnerToken(ctx context.Context, dir string, tokens access.Store) (string, error) {
	ctx = context.WithoutCancel(ctx)
	kept, _ := os.ReadFile(filepath.Join(dir, "token"))
	token := strings.TrimSpace(string(kept))
	_, err := tokens.Authenticate(ctx, token)
	if usererr.KindOf(err) == usererr.Unauthenticated {
		token, err = tokens.Replace(ctx, "built-in-runner", access.Runner)
		if err == nil {
			err = writeSecret(ctx, dir, "token", token+"\n")
		}
	}
	return token, err
}

// attend returns when the runner has ended or, with ctx, has been left to itself. The end of its input tells it that.
func attend(ctx context.Context, cmd *exec.Cmd) error {
	input, err := cmd.StdinPipe()
	if err = cmp.Or(err, cmd.Start()); err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }() // it may outlive this process
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
	}
	patience := 300 * time.Millisecond // for an idle one to take its leave
	// Windows can only kill it, which there ends its jobs too.
	if errors.Is(context.Cause(ctx), ErrInterrupted) && (cmd.Process.Signal(syscall.SIGQUIT) == nil || cmd.Process.Kill() == nil) {
		patience = 10 * time.Second
	}
	err = input.Close()
	select {
	case <-ended:
	case <-time.After(patience):
	}
	return err
}
