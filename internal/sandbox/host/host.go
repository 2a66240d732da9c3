// Package host runs jobs directly on this machine, with the user's own rights.
package host

import (
	"baton/internal/base/filetree"
	"baton/internal/sandbox"
	"context"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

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

	// opened counts the jobs, and so names their folders.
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
	switch runtime.GOOS {
	case "darwin":
		return sandbox.MacOS
	case "windows":
		return sandbox.Windows
	}
	return sandbox.Linux
}

// Arch returns this machine's RUNNER_ARCH.
func Arch() string {
	switch runtime.GOARCH {
	case "386":
		return "X86"
	case "arm":
		return "ARM"
	case "arm64":
		return "ARM64"
	}
	return "X64"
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
		return nil, err
	}
	return box, nil
}

// Prepare makes a job's folder, root, which holds all of the layout but the tool cache.
// It returns root with an error too, so that the caller can discard what was made.
func (e *Executor) Prepare(repository string) (layout sandbox.Layout, root string, err error) {
	root = filepath.Join(e.WorkDir, strconv.FormatInt(e.opened.Add(1), 10))
	temp := filepath.Join(root, "_temp")
	layout = sandbox.Layout{
		OS:        OS(),
		Arch:      Arch(),
		Workspace: filepath.Join(root, repository, repository),
		Actions:   filepath.Join(root, "_actions"),
		Temp:      temp,
		Event:     temp,
		Home:      filepath.Join(root, "_home"),
		ToolCache: e.ToolCache,
	}
	if err := os.Mkdir(root, 0o777); err != nil {
		return layout, root, err
	}
	return layout, root, os.Mkdir(temp, 0o777)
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
	ceiling := "GIT_CEILING_DIRECTORIES=" + e.WorkDir
	s, err := newSandbox(root, layout, slices.Concat(e.Environ, request.Resources.DeviceEnv(), []string{ceiling}))
	if err != nil {
		return nil, err
	}
	s.owner = e
	s.root = root
	s.gpus = request.Resources.GPUs
	if err := s.confine(groupName(e.WorkDir)+filepath.Base(root), request.Resources); err != nil {
		request.Notice(fmt.Sprintf("Memory and CPU were measured but not limited: %v. See 'baton doctor'.", err))
	}
	return s, nil
}

// groupName returns how the cgroups' names begin, for the jobs under a work folder.
func groupName(workDir string) string {
	return fmt.Sprintf("baton-%08x-", crc32.ChecksumIEEE([]byte(workDir)))
}
