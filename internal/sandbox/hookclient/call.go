package hookclient

import (
	"baton/internal/engine/result"
	"baton/internal/sandbox/host"
	"bytes"
	"cmp"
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

// stateFile, in a job's folder, holds a caller, so that another process can clean up.
const stateFile = "hook.json"

// caller starts the hook for one job.
type caller struct {
	Argv []string
	// Env is what the job adds to the runner's own. Dir holds the response files.
	Env   []string
	Dir   string
	State json.RawMessage

	environ []string
	mu      sync.Mutex
}

// Command returns the words that start a hook, as GitHub's runner picks them.
func Command(path string) ([]string, error) {
	words := map[string][]string{".js": {"node"}, ".sh": {"bash"}, ".ps1": {"pwsh", "-File"}}[filepath.Ext(path)]
	if _, err := os.Stat(path); err != nil || words == nil || !filepath.IsAbs(path) {
		return nil, fmt.Errorf("ACTIONS_RUNNER_CONTAINER_HOOKS: %w", cmp.Or(err, errors.New("expected the full path of a .js, .sh or .ps1 file")))
	}
	_, err := exec.LookPath(words[0])
	return append(words, path), err
}

func (c *caller) save() error {
	text, _ := json.Marshal(c) // plain data
	return os.WriteFile(filepath.Join(c.Dir, stateFile), text, 0o600)
}

// call returns when the hook has ended. Ending ctx asks it to, as GitHub's runner would.
func (c *caller) call(ctx context.Context, command string, args Args, stdout, stderr io.Writer) (response Response, err error) {
	file, err := os.CreateTemp(c.Dir, "response-*.json")
	if err != nil {
		return response, err
	}
	defer os.Remove(file.Name()) //nolint:errcheck // the folder goes with the job
	c.mu.Lock()
	line, _ := json.Marshal(Request{command, file.Name(), args, c.State}) // plain data
	c.mu.Unlock()
	cmd := exec.CommandContext(ctx, c.Argv[0], c.Argv[1:]...)
	cmd.Dir = c.Dir
	cmd.Env = slices.Concat(c.environ, c.Env)
	cmd.Stdin = bytes.NewReader(append(line, '\n'))
	cmd.SysProcAttr = host.Apart()
	cmd.WaitDelay = 5 * time.Second
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	if err := cmp.Or(file.Close(), runWhole(cmd, stdout, stderr)); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return response, err
	}
	text, err := os.ReadFile(file.Name())
	if len(bytes.TrimSpace(text)) == 0 {
		return response, err
	} else if err := json.Unmarshal(text, &response); err != nil {
		return response, fmt.Errorf("its response is not the expected JSON: %w", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if response.State != nil {
		c.State = response.State
	}
	return response, c.save()
}

// chat calls a command that has no step's output. Log may be nil.
func (c *caller) chat(ctx context.Context, command string, args Args, log func(string)) (Response, error) {
	var voice voice
	out := &lines{each: func(line string) {
		if !voice.hears(line) && log != nil && strings.TrimSpace(line) != "" {
			log(line)
		}
	}}
	response, err := c.call(ctx, command, args, out, out)
	out.flush()
	if err != nil {
		return response, voice.fault(command, err)
	}
	return response, nil
}

// voice keeps a hook's own errors out of the log, so that a failure is told once.
type voice struct{ errors []string }

// hears reports whether a line was only for the runner.
func (v *voice) hears(line string) bool {
	message, isError := strings.CutPrefix(strings.TrimSpace(line), "::error::")
	if isError && len(v.errors) < 10 {
		v.errors = append(v.errors, strings.Join(strings.Fields(strings.NewReplacer("%0A", " ", "%0D", " ", "%25", "%").Replace(message)), " "))
	}
	return isError || strings.HasPrefix(line, "::debug::") || strings.HasPrefix(line, "[command]")
}

func (v *voice) fault(command string, err error) *result.Fault {
	fault := &result.Fault{
		Cause:   result.CauseExecutor,
		Message: fmt.Sprintf("The container hook failed in %s: %v", command, cmp.Or(err, errors.New("it did not run the step to its end"))),
	}
	if len(v.errors) > 0 {
		fault.Message = fmt.Sprintf("The container hook failed in %s: %.1000s", command, v.errors[len(v.errors)-1])
	}
	return fault
}

func (c *caller) cleanUp() error {
	ctx, done := context.WithTimeout(context.Background(), 2*time.Minute)
	defer done()
	if _, err := c.chat(ctx, CleanupJob, Args{}, nil); err != nil {
		return err
	}
	return os.RemoveAll(filepath.Join(c.Dir, stateFile))
}

// EndStrays has the hook clean up after the job in a folder, if it has not.
func EndStrays(dir string) error {
	text, err := os.ReadFile(filepath.Join(dir, stateFile))
	c := &caller{environ: os.Environ()}
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err = cmp.Or(err, json.Unmarshal(text, c)); err != nil {
		return err
	}
	return c.cleanUp()
}
