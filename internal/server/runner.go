package server

import (
	"baton/internal/base/notify"
	"baton/internal/base/usererr"
	"baton/internal/sandbox/host"
	"baton/internal/server/identity/access"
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

// maxSocketPath is the length of a socket's path that every system allows.
const maxSocketPath = 103

// How long a server that stops waits for its built-in runner: for an idle one to take its leave, or for one to end its jobs.
const (
	leavePatience     = 300 * time.Millisecond
	interruptPatience = 10 * time.Second
)

// The pause before the built-in runner is started again. It grows while the runner keeps ending soon after its start.
const (
	firstRestartPause   = time.Second
	longestRestartPause = time.Minute
)

// superviseRunner keeps the built-in runner going until ctx ends. The runner is a process of its own, so that its jobs
// outlive the server. It comes in by a socket file, so that it finds the next server whatever address that listens on.
func superviseRunner(ctx context.Context, config Config, tokens *access.Store, serve func(net.Listener)) error {
	dir := filepath.Join(config.Dir, "runner")
	socket := filepath.Join(dir, "socket")
	if len(socket) > maxSocketPath {
		longestDir := maxSocketPath - len(socket) + len(config.Dir)
		return fmt.Errorf("the path of its socket is too long; give --data a folder of up to %d bytes", longestDir)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := os.RemoveAll(socket); err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", socket)
	if err != nil {
		return err
	}
	serve(listener)
	config.Log.Warn("the built-in runner's jobs run as this user, and can read the server's data and secrets; " +
		"unless you trust everyone who can push, use --local-runner=false")

	for pause := firstRestartPause; ; pause = min(2*pause, longestRestartPause) {
		token, err := runnerToken(context.WithoutCancel(ctx), dir, tokens)
		if err != nil {
			return err
		}
		arguments := append(slices.Clip(config.Runner[1:]), "--work-dir", dir)
		cmd := exec.CommandContext(context.WithoutCancel(ctx), config.Runner[0], arguments...)
		cmd.Env = slices.DeleteFunc(os.Environ(), config.Storage.isOwnVariable)
		cmd.Env = append(cmd.Env, "BATON_SERVER=unix://"+socket, "BATON_TOKEN="+token)
		cmd.Stderr = os.Stderr
		cmd.SysProcAttr = host.Apart()

		started := time.Now()
		ended := attend(ctx, cmd)
		if ctx.Err() == nil {
			config.Log.Error("the built-in runner "+howItEnded(cmd.ProcessState)+", and will be started again", "error", ended)
		}
		if time.Since(started) > longestRestartPause {
			pause = firstRestartPause
		}
		if !notify.Sleep(ctx, pause) {
			return nil
		}
	}
}

// howItEnded completes "the built-in runner ...". The state is nil if the runner could not be started.
func howItEnded(state *os.ProcessState) string {
	if state != nil {
		if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() && status.Signal() == syscall.SIGABRT {
			return "has crashed"
		}
	}
	return "has stopped"
}

// isOwnVariable reports whether the server reaches its storage by an entry of its environment. Jobs must not inherit those.
func (s Storage) isOwnVariable(entry string) bool {
	forPostgres := s.Database != "" && strings.HasPrefix(entry, "PG")
	forS3 := strings.HasPrefix(s.Blobs, "s3:") && strings.HasPrefix(entry, "AWS_")
	return forPostgres || forS3
}

// runnerToken returns the built-in runner's token.
// It keeps the one that an earlier runner may still be using, if that is in force.
func runnerToken(ctx context.Context, dir string, tokens *access.Store) (string, error) {
	const file = "token"
	text, _ := os.ReadFile(filepath.Join(dir, file)) // At the first start there is none.
	kept := strings.TrimSpace(string(text))
	_, err := tokens.Authenticate(ctx, kept)
	if err == nil {
		return kept, nil
	}
	if usererr.KindOf(err) != usererr.Unauthenticated {
		return "", err
	}

	token, err := tokens.Replace(ctx, "built-in-runner", access.Runner)
	if err != nil {
		return "", err
	}
	if err := writeSecret(ctx, dir, file, token+"\n"); err != nil {
		return "", err
	}
	return token, nil
}

// attend starts the runner, and returns when it has ended. If ctx ends first, attend leaves the runner to itself,
// and tells it so by closing its input.
func attend(ctx context.Context, cmd *exec.Cmd) error {
	input, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }() // Nobody waits for this goroutine, since the runner may outlive this process.
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
	}

	patience := leavePatience
	if errors.Is(context.Cause(ctx), ErrInterrupted) && interrupt(cmd.Process) == nil {
		patience = interruptPatience
	}
	err = input.Close()
	select {
	case <-ended:
	case <-time.After(patience):
	}
	return err
}

// interrupt tells the runner to end its jobs. Windows can only kill it, which there ends its jobs too.
func interrupt(runner *os.Process) error {
	if runner.Signal(syscall.SIGQUIT) == nil {
		return nil
	}
	return runner.Kill()
}
