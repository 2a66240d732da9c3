// Package hookserver is `baton hook`, which offers Baton's sandboxes to GitHub's runner as a container hook.
// Package hookclient defines the protocol, and is its other end.
//
// GitHub's runner starts a hook anew for each command. The first command therefore starts a keeper: a process that
// holds the job's sandbox until the last command. Each command is passed to the keeper over a private socket.
package hookserver

import (
	"baton/internal/base/notify"
	"baton/internal/base/textfile"
	"baton/internal/sandbox"
	"baton/internal/sandbox/hookclient"
	"baton/internal/sandbox/host"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// maxRequestMiB bounds a request. It is more than the environment that a process can have.
const maxRequestMiB = 16

// failureCode is the exit code for a command that failed, unless a step's own code says more.
const failureCode = 1

// message is what a keeper sends to the process that passed it a command. The last message has Done and Code,
// and Response if there is one for the response file.
type message struct {
	Stdout, Stderr []byte
	Done           bool
	Code           int
	Response       []byte
}

// Dir returns the keeper's folder for a runner, which has one job at a time.
func Dir(home, runner string) string {
	return filepath.Join(home, "hooks", fmt.Sprintf("%.6x", sha256.Sum256([]byte(runner))))
}

func socketIn(dir string) string { return filepath.Join(dir, "socket") }

// ReadRequest reads the line that GitHub's runner writes, or a request over several lines.
func ReadRequest(from io.Reader) (hookclient.Request, error) {
	var request hookclient.Request
	text := textfile.Decode(io.LimitReader(from, maxRequestMiB<<20))
	if err := json.NewDecoder(text).Decode(&request); err != nil {
		const expected = "expected a container hook's request of up to %d MiB on standard input: %w"
		return request, fmt.Errorf(expected, maxRequestMiB, err)
	}
	if !isComplete(request) {
		return request, fmt.Errorf("'%.40s' is no command of a container hook, or lacks its args", request.Command)
	}
	return request, nil
}

// isComplete reports whether a request has a known command, and the arguments that the command needs.
func isComplete(request hookclient.Request) bool {
	switch request.Command {
	case hookclient.PrepareJob, hookclient.CleanupJob:
		return true
	case hookclient.RunScriptStep, hookclient.RunContainerStep:
		return request.Args.Container != nil
	}
	return false
}

// Call has the keeper in dir carry a request out, and returns the exit code for it.
// Keeper is the command that starts a keeper, if none runs.
func Call(
	ctx context.Context, dir string, keeper []string, request hookclient.Request, signals <-chan sandbox.Signal,
) (int, error) {
	conn, err := dialKeeper(ctx, dir)
	running := err == nil
	if running && request.Command != hookclient.PrepareJob {
		return converse(conn, request, signals)
	}
	if running {
		// The last job was not cleaned up after. If its keeper fails to do that, the next keeper does.
		_, _ = converse(conn, hookclient.Request{Command: hookclient.CleanupJob}, nil)
	}
	if request.Command == hookclient.RunScriptStep {
		return failureCode, errors.New("the job's container is gone, or was never prepared")
	}

	// CleanupJob gets a new keeper too, since a keeper begins by clearing up after one that was killed.
	conn, err = startKeeper(ctx, dir, keeper)
	if err != nil {
		return failureCode, err
	}
	return converse(conn, request, signals)
}

func dialKeeper(ctx context.Context, dir string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", socketIn(dir))
}

// startKeeper starts a keeper, and connects to it. If the keeper ends first, the error is what it printed.
func startKeeper(ctx context.Context, dir string, argv []string) (net.Conn, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()

	cmd := exec.CommandContext(context.WithoutCancel(ctx), argv[0], argv[1:]...)
	cmd.Stderr = log
	cmd.SysProcAttr = host.Apart()
	// By these variables, a runner would take the keeper for a step's process, and end it before it has cleaned up.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "RUNNER_TRACKING_ID=") || strings.HasPrefix(entry, "RUNNER_WORKSPACE=")
	})
	if err := cmd.Start(); err != nil {
		return nil, err
	}

	waiting, ended := context.WithCancel(ctx)
	defer ended()
	go func() { // The keeper may outlive this process, and then so would this wait.
		_ = cmd.Wait()
		ended()
	}()
	const pollInterval = 5 * time.Millisecond
	for notify.Sleep(waiting, pollInterval) {
		if conn, err := dialKeeper(ctx, dir); err == nil {
			return conn, nil
		}
	}
	said, _ := os.ReadFile(log.Name())
	reason := strings.TrimPrefix(strings.TrimSpace(string(said)), "baton: ")
	return nil, errors.New(cmp.Or(reason, "the hook's keeper did not start"))
}

// converse sends a request and then any signals to a keeper, and prints the keeper's output until its last message.
func converse(conn net.Conn, request hookclient.Request, signals <-chan sandbox.Signal) (int, error) {
	const keeperEnded = "the process that keeps the job's containers has ended: %w"
	defer conn.Close()
	encoder := json.NewEncoder(conn)
	if err := encoder.Encode(request); err != nil {
		return failureCode, fmt.Errorf(keeperEnded, err)
	}

	over := make(chan struct{})
	defer close(over)
	go func() { // The goroutine ends with the conversation.
		for {
			select {
			case signal := <-signals:
				_ = encoder.Encode(signal) // The loop below notices a keeper that has gone.
			case <-over:
				return
			}
		}
	}()

	decoder := gob.NewDecoder(conn)
	for {
		var m message
		if err := decoder.Decode(&m); err != nil {
			return failureCode, fmt.Errorf(keeperEnded, err)
		}
		_, _ = os.Stdout.Write(m.Stdout)
		_, _ = os.Stderr.Write(m.Stderr)
		if !m.Done {
			continue
		}
		if m.Response != nil && request.ResponseFile != "" {
			return m.Code, os.WriteFile(request.ResponseFile, m.Response, 0o666)
		}
		return m.Code, nil
	}
}
