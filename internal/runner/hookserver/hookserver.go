// Package hookserver is `baton hook`: Baton's sandboxes as a container hook of GitHub's runner.
//
// That runner starts a hook anew for each command. So the first starts a keeper, which holds the
// job's sandbox until the last, and each command is passed to it over a private socket.
package hookserver

import (
	"baton/internal/base/notify"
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

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxRequest is above the environment that a process can have.
const maxRequest = 16 << 20

// message is what a keeper says. The last has Done.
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
func ReadRequest(from io.Reader) (request hookclient.Request, err error) {
	text := transform.NewReader(io.LimitReader(from, maxRequest), unicode.BOMOverride(transform.Nop))
	if err := json.NewDecoder(text).Decode(&request); err != nil {
		return request, fmt.Errorf("expected a container hook's request of up to %d MiB on standard input: %w", maxRequest>>20, err)
	}
	isStep := request.Command == hookclient.RunScriptStep || request.Command == hookclient.RunContainerStep
	if !isStep && request.Command != hookclient.PrepareJob && request.Command != hookclient.CleanupJob || isStep && request.Args.Container == nil {
		return request, fmt.Errorf("'%.40s' is no command of a container hook, or lacks its args", request.Command)
	}
	return request, nil
}

// Call has the keeper in dir carry a request out, and returns the exit code for it. Keeper is the command that starts one.
func Call(ctx context.Context, dir string, keeper []string, request hookclient.Request, signals <-chan sandbox.Signal) (int, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socketIn(dir))
	if err == nil && request.Command == hookclient.PrepareJob { // the last job was not cleaned up after
		_, err = converse(conn, hookclient.Request{Command: hookclient.CleanupJob}, nil)
		err = cmp.Or(err, os.ErrNotExist)
	}
	switch {
	case err == nil:
	case request.Command == hookclient.RunScriptStep:
		return 1, errors.New("the job's container is gone, or was never prepared")
	default: // for CleanupJob too, since a keeper begins by clearing up after one that was killed
		if conn, err = startKeeper(ctx, dir, keeper); err != nil {
			return 1, err
		}
	}
	return converse(conn, request, signals)
}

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
	// By these, a runner would take it for a step's process and end it before it has cleaned up.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "RUNNER_TRACKING_ID=") || strings.HasPrefix(entry, "RUNNER_WORKSPACE=")
	})
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	waiting, ended := context.WithCancel(ctx)
	defer ended()
	go func() { // it may outlive this process
		_ = cmd.Wait()
		ended()
	}()
	for notify.Sleep(waiting, 5*time.Millisecond) {
		if conn, err := new(net.Dialer).DialContext(ctx, "unix", socketIn(dir)); err == nil {
			return conn, nil
		}
	}
	said, _ := os.ReadFile(log.Name())
	return nil, errors.New(cmp.Or(strings.TrimPrefix(strings.TrimSpace(string(said)), "baton: "), "the hook's keeper did not start"))
}

func converse(conn net.Conn, request hookclient.Request, signals <-chan sandbox.Signal) (int, error) {
	defer conn.Close()
	encoder := json.NewEncoder(conn)
	decoder := gob.NewDecoder(conn)
	over := make(chan struct{})
	defer close(over)
	err := encoder.Encode(request)
	go func() { // it ends with the conversation
		for {
			select {
			case signal := <-signals:
				_ = encoder.Encode(signal) // the reader notices a keeper that has gone
			case <-over:
				return
			}
		}
	}()
	for err == nil {
		var m message
		if err = decoder.Decode(&m); err != nil {
			break
		}
		_, _ = os.Stdout.Write(m.Stdout)
		_, _ = os.Stderr.Write(m.Stderr)
		if !m.Done {
			continue
		} else if m.Response != nil && request.ResponseFile != "" {
			return m.Code, os.WriteFile(request.ResponseFile, m.Response, 0o666)
		}
		return m.Code, nil
	}
	return 1, fmt.Errorf("the process that keeps the job's containers has ended: %w", err)
}
