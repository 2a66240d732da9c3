package host

import (
	"baton/internal/base/filetree"
	"baton/internal/sandbox"
	"baton/internal/sandbox/cgroup"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
)

// trackingVariable marks a job's processes, as on GitHub's runner.
const trackingVariable = "RUNNER_TRACKING_ID"

// hostSandbox is a folder of this machine, and the processes that a job has started there.
type hostSandbox struct {
	layout  sandbox.Layout
	environ environment
	gpus    []string
	family  *family
	// owner made the sandbox, and root is the job's folder. Neither is set for a sandbox from Here.
	owner *Executor
	root  string

	mu     sync.Mutex
	copies []*copied

	// group is the cgroup that holds the job and nothing else, or nil. If confined is set, processes must be moved there.
	group    *cgroup.Group
	confined bool
	guard    *processGuard
	// shared makes written files writable by all, since a Docker action's user may not be the job container's.
	shared bool
	// readers are the goroutines that pass on output; abandoned tells them to stop waiting for it.
	readers   sync.WaitGroup
	abandoned atomic.Bool
}

// Here returns the sandbox that this process already is in, as the agent in a container is. Closing it removes nothing.
func Here(layout sandbox.Layout) (sandbox.Sandbox, error) {
	// Free disk is measured in this folder. If it cannot be made, the first write there says why.
	_ = os.MkdirAll(layout.Temp, 0o777)
	s, err := newSandbox("/", layout, os.Environ())
	if err != nil {
		return nil, err
	}
	s.group = cgroup.Self()
	s.guardProcesses(sandbox.ProcessLimit{Job: s.group.Processes().Limit}, s.group)
	s.shared = true
	return s, nil
}

func newSandbox(root string, layout sandbox.Layout, environ []string) (*hostSandbox, error) {
	if err := os.MkdirAll(layout.Workspace, 0o777); err != nil {
		return nil, err
	}
	trackingID := "baton_" + rand.Text()
	processes, err := newFamily(root, trackingID)
	if err != nil {
		return nil, err
	}
	return &hostSandbox{
		layout:  layout,
		environ: newEnvironment(environ, []string{trackingVariable + "=" + trackingID}),
		family:  processes,
	}, nil
}

func (s *hostSandbox) Layout() sandbox.Layout { return s.layout }

func (s *hostSandbox) FS(dir string) fs.FS { return os.DirFS(dir) }

func (s *hostSandbox) WriteFiles(files map[string][]byte) error {
	for path, data := range files {
		if err := writeFile(path, data); err != nil {
			return err
		}
		if s.shared {
			_ = os.Chmod(path, 0o666) // Another user's file stays as it is.
		}
	}
	return nil
}

// writeFile makes the folders above the file only if they turn out to be missing.
func writeFile(path string, data []byte) error {
	err := os.WriteFile(path, data, 0o666)
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o666)
}

func (s *hostSandbox) Sizes(paths ...string) ([]int64, error) {
	sizes := slices.Repeat([]int64{-1}, len(paths))
	for i, path := range paths {
		if info, err := os.Stat(path); err == nil {
			sizes[i] = info.Size()
		}
	}
	return sizes, nil
}

func (s *hostSandbox) Adopt(_ context.Context, program string) ([]string, error) {
	return []string{program}, nil
}

func (s *hostSandbox) CopyIn(ctx context.Context, from, dir string) error {
	if s.owner == nil || !s.owner.ReuseCopies {
		return filetree.Copy(ctx, from, dir)
	}
	large, err := s.owner.copyReusing(ctx, from, dir)
	if err != nil {
		return err
	}
	if large != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.copies = append(s.copies, large)
	}
	return nil
}

func (s *hostSandbox) Empty(dir string) error { return filetree.Empty(dir) }

func (s *hostSandbox) Start(_ context.Context, command sandbox.Command) (sandbox.Process, error) {
	if command.Action != nil {
		return nil, errors.New("this executor cannot run containers")
	}
	if err := s.WriteFiles(command.Files); err != nil {
		return nil, err
	}
	program, env, err := s.resolve(command)
	if err != nil {
		return nil, err
	}
	return s.start(program, command, env)
}

// resolve returns the path of a command's program, and the whole environment in which it runs.
func (s *hostSandbox) resolve(command sandbox.Command) (program string, entries []string, err error) {
	env := s.environ.with(command.Env, command.Path)
	env.bypassProxy(command.Service)
	env.keepToGPUs(s.gpus)
	program, err = lookPath(command.Program, command.Dir, env.get("PATH"))
	if err != nil {
		return "", nil, err
	}
	return program, env.entries, nil
}

func (s *hostSandbox) Interact(ctx context.Context, command sandbox.Command) error {
	program, env, err := s.resolve(command)
	if err != nil {
		return err
	}
	// The shell needs the user's terminal, so it stays in Baton's session. The job's end would not find
	// what the shell leaves running there, so those processes get a mark of their own.
	mark := "BATON_SHELL_ID=" + rand.Text()
	env = append(env, mark)
	defer endMarked(mark)
	cmd := exec.CommandContext(ctx, program, command.Args...)
	cmd.Dir = command.Dir
	cmd.Env = env
	cmd.Stdin = os.Stdin
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	if err := cmd.Start(); err != nil {
		return err
	}
	if s.confined {
		// The shell is waited for even if it cannot be confined, since it has the terminal.
		err = s.group.Add(cmd.Process.Pid)
	}
	_ = cmd.Wait() // The exit code is only that of whatever the user typed last.
	return err
}

func (s *hostSandbox) Close() error {
	untold := s.guard.stop()
	err := s.family.end()
	if s.confined {
		err = errors.Join(err, s.group.Destroy())
	}
	if err == nil {
		err = untold
	}
	s.abandoned.Store(true)
	s.readers.Wait()
	if s.owner == nil {
		return err
	}
	// After a failure, a process may live on in the copies, so they are not passed on.
	if err == nil {
		// A later copy may lie within an earlier one, so it is moved out first.
		for _, large := range slices.Backward(s.copies) {
			s.owner.keep(large)
		}
	}
	s.owner.Discard(s.root)
	return err
}
