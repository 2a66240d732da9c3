// Package host runs jobs directly on this machine, with the user's own rights.
package host

import (
	"baton/internal/base/filetree"
	"baton/internal/sandbox"
	"baton/internal/sandbox/cgroup"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// trackingVariable marks a job's processes, as on GitHub's runner.
const trackingVariable = "RUNNER_TRACKING_ID"

// Executor gives each job a folder under WorkDir.
type Executor struct {
	WorkDir   string
	ToolCache string
	// Environ is what every process inherits.
	Environ []string
	// Remove deletes a job's folder. Nil is filetree.Remove.
	Remove func(dir string) error
	// ReuseCopies lets a job have the files that an earlier one left untouched. What CopyIn copies must then never change.
	ReuseCopies bool

	opened atomic.Int64
	spares spares
	// removals delete the folders of closed sandboxes, which the next job need not wait for.
	removals errgroup.Group
}

// Close waits until the files of every closed sandbox are gone.
func (e *Executor) Close() error {
	e.discardSpares()
	return e.removals.Wait()
}

// OS returns this machine's RUNNER_OS.
func OS() string {
	return cmp.Or(map[string]string{"darwin": sandbox.MacOS, "windows": sandbox.Windows}[runtime.GOOS], sandbox.Linux)
}

// Arch returns this machine's RUNNER_ARCH.
func Arch() string {
	return cmp.Or(map[string]string{"386": "X86", "arm": "ARM", "arm64": "ARM64"}[runtime.GOARCH], "X64")
}

// Open makes an empty workspace, laid out as on GitHub's runner. It does not ask for request.Containers.
func (e *Executor) Open(_ context.Context, request sandbox.Request) (sandbox.Sandbox, error) {
	layout, root, err := e.Prepare(request.Repository)
	if err != nil {
		return nil, err
	}
	box, err := e.OpenIn(root, layout, request)
	if err != nil {
		e.Discard(root)
	}
	return box, err
}

// Prepare makes a job's folder, which holds all of the layout but the tool cache.
func (e *Executor) Prepare(repository string) (layout sandbox.Layout, root string, err error) {
	root = filepath.Join(e.WorkDir, strconv.FormatInt(e.opened.Add(1), 10))
	temp := filepath.Join(root, "_temp")
	return sandbox.Layout{
		OS:        OS(),
		Arch:      Arch(),
		Workspace: filepath.Join(root, repository, repository),
		Actions:   filepath.Join(root, "_actions"),
		Temp:      temp,
		Event:     temp,
		Home:      filepath.Join(root, "_home"),
		ToolCache: e.ToolCache,
	}, root, cmp.Or(os.Mkdir(root, 0o777), os.Mkdir(temp, 0o777))
}

// Discard removes a job's folder in the background.
func (e *Executor) Discard(root string) {
	e.removals.Go(func() error {
		if e.Remove != nil {
			return e.Remove(root)
		}
		return filetree.Remove(root)
	})
}

// OpenIn opens the sandbox of a prepared folder.
func (e *Executor) OpenIn(root string, layout sandbox.Layout, request sandbox.Request) (sandbox.Sandbox, error) {
	// The ceiling keeps git, in a workspace with no checkout, from finding a repository around it.
	s, err := newSandbox(root, layout, slices.Concat(e.Environ, request.Resources.DeviceEnv(), []string{"GIT_CEILING_DIRECTORIES=" + e.WorkDir}))
	if err != nil {
		return nil, err
	}
	s.owner = e
	s.root = root
	s.gpus = request.Resources.GPUs
	if limits := request.Resources; limits.Memory > 0 || limits.CPUs > 0 {
		if err := s.confine(groupName(e.WorkDir)+filepath.Base(root), limits); err != nil {
			request.Notice(fmt.Sprintf("Memory and CPU were measured but not limited: %v. See 'baton doctor'.", err))
		}
	}
	return s, nil
}

// groupName starts the names of the cgroups of the jobs under a work folder.
func groupName(workDir string) string {
	return fmt.Sprintf("baton-%08x-", crc32.ChecksumIEEE([]byte(workDir)))
}

// Here returns the sandbox that this process already is in, as the agent in a container is. Closing it removes nothing.
func Here(layout sandbox.Layout) (sandbox.Sandbox, error) {
	_ = os.MkdirAll(layout.Temp, 0o777) // where free disk is measured; the first write says what is wrong
	s, err := newSandbox("/", layout, os.Environ())
	if err == nil {
		s.group = cgroup.Self()
		s.shared = true
	}
	return s, err
}

func newSandbox(root string, layout sandbox.Layout, environ []string) (*hostSandbox, error) {
	trackingID := "baton_" + rand.Text()
	s := &hostSandbox{layout: layout, environ: newEnvironment(environ, []string{trackingVariable + "=" + trackingID})}
	err := os.MkdirAll(layout.Workspace, 0o777)
	if err == nil {
		s.family, err = newFamily(root, trackingID)
	}
	return s, err
}

type hostSandbox struct {
	layout  sandbox.Layout
	environ environment
	gpus    []string
	family  *family
	// owner is nil for a sandbox that it did not make. Otherwise root is the job's folder.
	owner *Executor
	root  string

	mu     sync.Mutex
	copies []*copied

	// group holds the job and nothing else, if there is such a cgroup. Processes must be moved there if confined.
	group    *cgroup.Group
	confined bool
	// shared makes written files writable by all, since a Docker action's user may not be the job container's.
	shared bool
	// readers are the goroutines that pass on output; abandoned tells them to stop waiting for it.
	readers   sync.WaitGroup
	abandoned atomic.Bool
}

func (s *hostSandbox) Layout() sandbox.Layout { return s.layout }

func (s *hostSandbox) FS(dir string) fs.FS { return os.DirFS(dir) }

func (s *hostSandbox) WriteFiles(files map[string][]byte) error {
	for path, data := range files {
		err := os.WriteFile(path, data, 0o666)
		if errors.Is(err, fs.ErrNotExist) {
			err = cmp.Or(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, data, 0o666))
		}
		if err != nil {
			return err
		} else if s.shared {
			_ = os.Chmod(path, 0o666) // another user's file stays as it is
		}
	}
	return nil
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
	if large != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.copies = append(s.copies, large)
	}
	return err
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

func (s *hostSandbox) resolve(command sandbox.Command) (program string, entries []string, err error) {
	env := s.environ.with(command.Env, command.Path)
	env.bypassProxy(command.Service)
	env.keepToGPUs(s.gpus)
	program, err = lookPath(command.Program, command.Dir, env.get("PATH"))
	return program, env.entries, err
}

func (s *hostSandbox) Interact(ctx context.Context, command sandbox.Command) error {
	program, env, err := s.resolve(command)
	if err != nil {
		return err
	}
	// The shell needs the user's terminal, so it stays in Baton's session, where the job's end would not find what it leaves.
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
		err = s.group.Add(cmd.Process.Pid)
	}
	_ = cmd.Wait() // its exit code is that of whatever the user typed last
	return err
}

func (s *hostSandbox) Close() error {
	err := s.family.end()
	if s.confined {
		err = errors.Join(err, s.group.Destroy())
	}
	s.abandoned.Store(true)
	s.readers.Wait()
	if s.owner == nil {
		return err
	}
	if err == nil { // else a process may live on in them
		for _, large := range slices.Backward(s.copies) { // a later one may lie within an earlier
			s.owner.keep(large)
		}
	}
	s.owner.Discard(s.root)
	return err
}

// Suspended is a set of jobs' processes, by id, that are kept from running.
type Suspended map[int]bool

// process is what the platforms' processes share.
type process struct {
	pid     int
	exited  chan sandbox.Exit
	drained chan struct{}
}

func newProcess(pid int) *process {
	return &process{pid, make(chan sandbox.Exit, 1), make(chan struct{})}
}

func (p *process) Exited() <-chan sandbox.Exit { return p.exited }
func (p *process) Drained() <-chan struct{}    { return p.drained }
