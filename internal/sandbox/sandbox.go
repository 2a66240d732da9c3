// Package sandbox defines where a job's steps run, and the executors that make such places. Its subpackages host,
// docker, kube and hookclient are those executors. An executor only makes a sandbox, starts processes, moves files
// and cleans up. What a step means is written once, in package job.
package sandbox

import (
	"context"
	"errors"
	"io/fs"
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
	// Mounts is set for a job of GitHub's runner. It maps the job container's folders to that runner's folders.
	// The paths in an Action are then that runner's too.
	Mounts map[string]string
	// Containers says what containers the job wants, given the layout that it would have without any.
	Containers func(Layout) (Containers, error)
	// Log shows the progress of what takes time, and Notice what the user should know.
	Log, Notice func(text string)
	// Waiting is called with the reason when the job is in a queue, where its time limit does not run.
	// It is called with "" when the job has left the queue.
	Waiting func(reason string)
	// Lifetime ends when the job is killed. No call may then wait long for a sandbox that does not answer.
	Lifetime context.Context
}

// Executor makes sandboxes. It is safe for concurrent use.
type Executor interface {
	Open(ctx context.Context, request Request) (Sandbox, error)
	// Close returns when nothing is left of the sandboxes. They must all have been closed before.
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
	// Its error is a TooManyProcesses if the job reached that limit after its last step had exited.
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

// CancelledOr returns why ctx has ended if it has, and otherwise err.
// An operation that is cut short fails with an error that says less than that cause.
func CancelledOr(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
