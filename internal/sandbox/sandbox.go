// Package sandbox defines the sandbox in which a job's steps run. An executor
// only makes one, starts processes, moves files and cleans up; what a step means
// is written once, in package job.
package sandbox

import (
	"baton/internal/engine/result"
	"context"
	"errors"
	"io"
	"io/fs"
	"sync"
	"time"
)

// ErrNotFound is Start's answer when the program is not in the sandbox.
var ErrNotFound = errors.New("program not found")

// Request describes the sandbox that a job needs.
type Request struct {
	// Repository is the name, without its owner, that the workspace is called after.
	Repository string
	Resources  Resources
	// Labels are those of `runs-on`.
	Labels []string
	// Mounts, for a job of GitHub's runner, maps the job container's folders to that runner's. An Action's paths are then that runner's too.
	Mounts map[string]string
	// Containers says what containers the job wants, given the layout that it would have without any.
	Containers func(Layout) (Containers, error)
	// Log shows the progress of what takes time, and Notice what the user should know.
	Log, Notice func(text string)
	// Waiting says why the job is in a queue, where its time limit does not run, or with "" that it has left it.
	Waiting func(reason string)
	// Lifetime ends when the job is killed. No call may then wait long for a sandbox that does not answer.
	Lifetime context.Context
}

// Executor makes sandboxes. It is safe for concurrent use.
type Executor interface {
	Open(ctx context.Context, request Request) (Sandbox, error)
	// Close returns when nothing is left of the sandboxes, which must all be closed.
	Close() error
}

// Sandbox is one job's place to run. Its paths are those that its processes see.
// It is safe for concurrent use, up to Close.
type Sandbox interface {
	Layout() Layout
	// Start runs a process. A non-zero exit is a result, not an error.
	Start(ctx context.Context, command Command) (Process, error)
	// FS reads the files under a folder.
	FS(dir string) fs.FS
	// WriteFiles creates or replaces files, by path, with the folders above them.
	WriteFiles(files map[string][]byte) error
	// Sizes returns the size of each file, or -1 for one that is missing.
	Sizes(paths ...string) ([]int64, error)
	// Adopt makes a program of the runner's machine runnable here, and returns the words that start it.
	// If it cannot run here, the answer is ErrNotFound.
	Adopt(ctx context.Context, program string) ([]string, error)
	// Interact runs a command on the user's terminal, until it exits.
	Interact(ctx context.Context, command Command) error
	// CopyIn copies a folder of the runner's machine into dir.
	CopyIn(ctx context.Context, from, dir string) error
	// Empty removes all that is in a folder.
	Empty(dir string) error
	// Close ends every process that the sandbox started, directly or not. Once it
	// returns, no more output is written. The files may go later.
	Close() error
}

// Layout is what a sandbox looks like from the inside.
type Layout struct {
	// OS and Arch take the values of RUNNER_OS and RUNNER_ARCH.
	OS, Arch                            string
	Workspace, Temp, Actions, ToolCache string
	// Event is the folder for the event's payload, and Home the HOME of containers.
	Event, Home string
	// Detached says that its processes cannot read the runner's files, so a checkout must hold its own history.
	Detached bool
	// Container is set when steps run in one.
	Container *Running
	Services  map[string]Running
}

// The values of Layout.OS.
const (
	Linux   = "Linux"
	MacOS   = "macOS"
	Windows = "Windows"
)

// Command is a process to start.
type Command struct {
	// Program is a path, or a name to find on the command's own PATH.
	Program string
	Args    []string
	Dir     string
	// Env holds NAME=value entries to add to the sandbox's own. Later ones win.
	Env []string
	// Path holds folders to put before the others in PATH.
	Path []string
	// Files are written first, as by WriteFiles, which saves a container a round trip. An Action has none.
	Files map[string][]byte
	// Service is an address on the runner's loopback that the process must reach, under that address and without a proxy.
	Service string
	// Action, when set, runs the command in a container of its own. An empty Program then means the image's entrypoint.
	Action *Action
	// Stdout and Stderr are written by one goroutine at a time, and closed at their end.
	Stdout, Stderr io.WriteCloser
}

// Discard is a Stdout or a Stderr that nobody reads.
type Discard struct{}

func (Discard) Write(p []byte) (int, error) { return len(p), nil }

// Close does nothing.
func (Discard) Close() error { return nil }

// Signal is a request to a process and its children.
type Signal uint8

// The signals, from gentle to final.
const (
	Interrupt Signal = iota
	Terminate
	Kill
)

// Process is a started command.
type Process interface {
	// Signal does nothing once the process and its children are gone.
	Signal(Signal)
	// Exited delivers the process's end, once.
	Exited() <-chan Exit
	// Drained is closed when all output is written. A child that lives on can delay that.
	Drained() <-chan struct{}
}

// AwaitOutput reports whether a process that has exited is drained in time. The time in which
// writing holds its lock does not count, up to a minute, so that a slow reader loses nothing.
func AwaitOutput(process Process, patience time.Duration, writing *sync.Mutex) bool {
	const glance = 50 * time.Millisecond
	for deadline := time.Now().Add(time.Minute); patience > 0 && time.Now().Before(deadline); {
		select {
		case <-process.Drained():
			return true
		case <-time.After(glance):
		}
		if writing.TryLock() {
			writing.Unlock()
			patience -= glance
		}
	}
	return false
}

// Exit is how a process ended.
type Exit struct {
	// Code is 128 plus the signal's number for a process that a signal ended.
	Code   int
	Signal string
	Usage  result.Usage
	// Samples are empty for a process that ended within a second.
	Samples []result.Sample
	// MemoryKills counts the processes of the job that the kernel killed for memory while this one ran.
	MemoryKills int64
	// MemoryRefused says that Windows, which kills nothing, refused an allocation at the job's limit meanwhile.
	MemoryRefused bool
	// Sizes, if the sandbox gives them, are those of the command's Files once it had drained.
	Sizes map[string]int64
	// Err is set when the sandbox lost track of the process.
	Err error
}
