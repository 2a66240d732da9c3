package sandbox

import (
	"baton/internal/engine/result"
	"io"
	"sync"
	"time"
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

// AwaitOutput waits for the output of a process that has exited, and reports whether it ended within patience.
// Time in which someone holds the lock writing does not count, up to a minute, so that a slow reader loses nothing.
func AwaitOutput(process Process, patience time.Duration, writing *sync.Mutex) bool {
	const checkInterval = 50 * time.Millisecond
	deadline := time.Now().Add(time.Minute)
	for patience > 0 && time.Now().Before(deadline) {
		select {
		case <-process.Drained():
			return true
		case <-time.After(checkInterval):
		}
		if writing.TryLock() {
			writing.Unlock()
			patience -= checkInterval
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
	// ProcessLimit is set if the job has reached a limit on its processes, and is that limit.
	ProcessLimit int64
	// Sizes holds the sizes that the command's Files had once its output had ended. A sandbox may leave it nil.
	Sizes map[string]int64
	// Err is set when the sandbox lost track of the process.
	Err error
}
