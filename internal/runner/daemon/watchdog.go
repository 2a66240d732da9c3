package daemon

import (
	"baton/internal/base/filelock"
	"baton/internal/sandbox/host"
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strconv"
	"time"
)

// Watch is a runner's watchdog. It reads deadlines, one a line, and keeps the jobs under a folder
// suspended while the last has passed. When the input ends, as at the runner's death, it kills them.
func Watch(ctx context.Context, jobs string, deadlines io.Reader, ready io.Writer, log *slog.Logger) error {
	lock, err := filelock.Acquire(ctx, jobs+".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	fmt.Fprintln(ready, "ready")
	remaining := make(chan time.Duration)
	go func() { // This ends with the input, as Watch does.
		defer close(remaining)
		for lines := bufio.NewScanner(deadlines); lines.Scan(); {
			nanoseconds, _ := strconv.ParseInt(lines.Text(), 10, 64)
			remaining <- time.Until(time.Unix(0, nanoseconds))
		}
	}()
	w := watchdog{jobs: jobs, log: log}
	var lapse <-chan time.Time
	for {
		select {
		case <-lapse:
			// What was being started at the deadline is caught by the next look.
			lapse = time.After(time.Second)
			w.suspend()
		case left, open := <-remaining:
			if !open {
				host.EndStrays(jobs)
				return eachEntry(jobs, endStrays)
			}
			lapse = time.After(left)
			if left > 0 {
				w.resume()
			}
		}
	}
}

type watchdog struct {
	jobs string
	log  *slog.Logger
	// stopped holds the processes that are suspended. It is nil while the jobs may run.
	stopped host.Suspended
}

func (w *watchdog) suspend() {
	if folders, _ := os.ReadDir(w.jobs); len(folders) == 0 {
		return
	}
	if w.stopped == nil {
		w.stopped = host.Suspended{}
		w.log.Warn("the leases are about to run out, so the jobs are suspended until the server answers")
	}
	w.stopped.Add(w.jobs)
	w.containers(suspendContainers)
}

func (w *watchdog) resume() {
	if w.stopped != nil {
		w.containers(resumeContainers)
		w.stopped.Resume()
		w.stopped = nil
	}
}

func (w *watchdog) containers(act func(dir string) error) {
	if err := eachEntry(w.jobs, act); err != nil {
		w.log.Error("the container engine failed", "error", err)
	}
}
