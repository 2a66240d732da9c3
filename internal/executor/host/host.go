// Package host runs jobs directly on this machine, with the user's own rights.
package host

import (
	"baton/internal/executor"
	"baton/internal/filetree"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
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

	opened atomic.Int64
	// removals delete the folders of closed sandboxes, which the next job need not wait for.
	removals errgroup.Group
}

// Close waits until the files of every closed sandbox are gone.
func (e *Executor) Close() error { return e.removals.Wait() }

// OS returns this machine's RUNNER_OS.
func OS() string {
	return cmp.Or(map[string]string{"darwin": executor.MacOS, "windows": executor.Windows}[runtime.GOOS], executor.Linux)
}

// Arch returns this machine's RUNNER_ARCH.
func Arch() string {
	return cmp.Or(map[string]string{"386": "X86", "arm": "ARM", "arm64": "ARM64"}[runtime.GOARCH], "X64")
}

// Open makes an empty workspace, laid out as on GitHub's runner.
func (e *Executor) Open(_ context.Context, request executor.Request) (executor.Sandbox, error) {
	root := filepath.Join(e.WorkDir, strconv.FormatInt(e.opened.Add(1), 10))
	s := &sandbox{owner: e, root: root, trackingID: "baton_" + rand.Text(), layout: executor.Layout{
		OS: OS(), Arch: Arch(),
		Workspace: filepath.Join(root, request.Repository, request.Repository),
		Temp:      filepath.Join(root, "_temp"),
		Actions:   filepath.Join(root, "_actions"),
		ToolCache: e.ToolCache,
	}}
	// The ceiling keeps git, in a workspace with no checkout, from finding a repository around it.
	s.environ = newEnvironment(e.Environ, []string{trackingVariable + "=" + s.trackingID, "GIT_CEILING_DIRECTORIES=" + e.WorkDir})
	for _, dir := range []string{root, s.layout.Temp, filepath.Dir(s.layout.Workspace), s.layout.Workspace} {
		if err := os.Mkdir(dir, 0o777); err != nil {
			return nil, errors.Join(err, filetree.Remove(root))
		}
	}
	var err error
	if s.family, err = newFamily(s.root, s.trackingID); err != nil {
		return nil, errors.Join(err, filetree.Remove(root))
	}
	return s, nil
}

type sandbox struct {
	owner      *Executor
	root       string
	trackingID string
	layout     executor.Layout
	environ    environment
	family     *family
	// readers are the goroutines that pass on output; abandoned tells them to stop waiting for it.
	readers   sync.WaitGroup
	abandoned atomic.Bool
}

func (s *sandbox) Layout() executor.Layout { return s.layout }

func (s *sandbox) FS(dir string) fs.FS { return os.DirFS(dir) }

func (s *sandbox) WriteFile(path string, data []byte) error {
	err := os.WriteFile(path, data, 0o666)
	if errors.Is(err, fs.ErrNotExist) {
		err = cmp.Or(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, data, 0o666))
	}
	return err
}

func (s *sandbox) CopyIn(ctx context.Context, from, dir string) error {
	return filetree.Copy(ctx, from, dir)
}

func (s *sandbox) Empty(dir string) error {
	if info, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err == nil && !info.IsDir() {
		return os.Remove(dir) // never what a link points at
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		err = cmp.Or(err, filetree.Remove(filepath.Join(dir, entry.Name())))
	}
	return err
}

func (s *sandbox) Start(_ context.Context, command executor.Command) (executor.Process, error) {
	env := s.environ.with(command.Env, command.Path)
	env.bypassProxy(command.Direct)
	program, err := lookPath(command.Program, command.Dir, env.get("PATH"))
	if err != nil {
		return nil, err
	}
	return s.start(program, command, env.entries)
}

func (s *sandbox) Close() error {
	err := s.family.end()
	s.abandoned.Store(true)
	s.readers.Wait()
	s.owner.removals.Go(func() error { return filetree.Remove(s.root) })
	return err
}

// process is what the platforms' processes share.
type process struct {
	pid     int
	exited  chan executor.Exit
	drained chan struct{}
}

func newProcess(pid int) *process {
	return &process{pid, make(chan executor.Exit, 1), make(chan struct{})}
}

func (p *process) Exited() <-chan executor.Exit { return p.exited }
func (p *process) Drained() <-chan struct{}     { return p.drained }
