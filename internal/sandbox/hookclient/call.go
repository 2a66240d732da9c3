package hookclient

import (
	"baton/internal/sandbox/host"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	// stateFile, in a job's folder, holds a caller as JSON, so that another process can clean up.
	stateFile = "hook.json"
	// exitPatience is how long a hook has to end once it is asked to, and how long its children may hold its output.
	exitPatience = 5 * time.Second
	// cleanupTime bounds the call of CleanupJob.
	cleanupTime = 2 * time.Minute
)

// caller starts the hook for one job.
type caller struct {
	Argv []string
	// Env is what the job adds to the runner's own. Dir holds the response files.
	Env []string
	Dir string
	// State is what the hook last asked to be given back. Mu guards it.
	State json.RawMessage

	// environ is the runner's own environment. It is not saved.
	environ []string
	mu      sync.Mutex
}

// Command returns the words that start a hook, as GitHub's runner picks them.
func Command(path string) ([]string, error) {
	if _, err := os.Stat(path); err != nil {
		return nil, fmt.Errorf("ACTIONS_RUNNER_CONTAINER_HOOKS: %w", err)
	}
	interpreter := interpreterOf(path)
	if interpreter == nil || !filepath.IsAbs(path) {
		return nil, errors.New("ACTIONS_RUNNER_CONTAINER_HOOKS: expected the full path of a .js, .sh or .ps1 file")
	}
	if _, err := exec.LookPath(interpreter[0]); err != nil {
		return nil, err
	}
	return append(interpreter, path), nil
}

func interpreterOf(path string) []string {
	switch filepath.Ext(path) {
	case ".js":
		return []string{"node"}
	case ".sh":
		return []string{"bash"}
	case ".ps1":
		return []string{"pwsh", "-File"}
	}
	return nil
}

func (c *caller) save() error {
	text, _ := json.Marshal(c) // Plain data always encodes.
	return os.WriteFile(filepath.Join(c.Dir, stateFile), text, 0o600)
}

// call runs one command of the hook, and returns when the hook has ended.
// Ending ctx asks the hook to end, as GitHub's runner would.
func (c *caller) call(ctx context.Context, command string, args Args, stdout, stderr io.Writer) (Response, error) {
	file, err := os.CreateTemp(c.Dir, "response-*.json")
	if err != nil {
		return Response{}, err
	}
	defer os.Remove(file.Name()) //nolint:errcheck // The folder goes with the job.
	if err := file.Close(); err != nil {
		return Response{}, err
	}

	c.mu.Lock()
	request := Request{Command: command, ResponseFile: file.Name(), Args: args, State: c.State}
	c.mu.Unlock()
	line, _ := json.Marshal(request) // Plain data always encodes.

	cmd := exec.CommandContext(ctx, c.Argv[0], c.Argv[1:]...)
	cmd.Dir = c.Dir
	cmd.Env = slices.Concat(c.environ, c.Env)
	cmd.Stdin = bytes.NewReader(append(line, '\n'))
	cmd.SysProcAttr = host.Apart()
	cmd.WaitDelay = exitPatience
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	if err := runWhole(cmd, stdout, stderr); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return Response{}, err
	}
	return c.readResponse(file.Name())
}

// readResponse reads what the hook has left in its response file, if anything, and saves the state in it.
func (c *caller) readResponse(path string) (Response, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return Response{}, err
	}
	if len(bytes.TrimSpace(text)) == 0 {
		return Response{}, nil
	}
	var response Response
	if err := json.Unmarshal(text, &response); err != nil {
		return Response{}, fmt.Errorf("its response is not the expected JSON: %w", err)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if response.State != nil {
		c.State = response.State
	}
	return response, c.save()
}

// callAndLog calls a command whose output is the hook's own, and no step's. Log gets that output, and may be nil.
// A failure is returned as a *result.Fault.
func (c *caller) callAndLog(ctx context.Context, command string, args Args, log func(string)) (Response, error) {
	var said hookErrors
	out := &lines{each: func(line string) {
		if !said.absorb(line) && log != nil && strings.TrimSpace(line) != "" {
			log(line)
		}
	}}
	response, err := c.call(ctx, command, args, out, out)
	out.flush()
	if err != nil {
		return response, said.fault(command, err)
	}
	return response, nil
}

func (c *caller) cleanUp() error {
	ctx, done := context.WithTimeout(context.Background(), cleanupTime)
	defer done()
	if _, err := c.callAndLog(ctx, CleanupJob, Args{}, nil); err != nil {
		return err
	}
	return os.RemoveAll(filepath.Join(c.Dir, stateFile))
}

// EndStrays has the hook clean up after the job in a folder, if it has not done so yet.
func EndStrays(dir string) error {
	text, err := os.ReadFile(filepath.Join(dir, stateFile))
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	c := &caller{environ: os.Environ()}
	if err := json.Unmarshal(text, c); err != nil {
		return fmt.Errorf("read the container hook's state in %s: %w", dir, err)
	}
	return c.cleanUp()
}
