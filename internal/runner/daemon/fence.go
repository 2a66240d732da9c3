package daemon

import (
	"baton/internal/base/notify"
	"baton/internal/sandbox"
	"baton/internal/sandbox/host"
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"
)

// fence keeps jobs from running past their leases. No process starts beyond the
// deadline, and a watchdog suspends those that run: it does so even if this process cannot.
type fence struct {
	argv     []string
	watchdog *exec.Cmd
	input    io.WriteCloser

	mu    sync.Mutex
	until time.Time
}

// start returns once the watchdog of an earlier runner, if any, has finished with the folder.
func (f *fence) start(ctx context.Context, command []string, jobs string) error {
	f.argv = append(slices.Clip(command), jobs)
	if !host.CanSuspend {
		return nil
	}
	return f.spawn(context.WithoutCancel(ctx))
}

// spawn starts the watchdog, and waits until it says that it is ready.
func (f *fence) spawn(ctx context.Context) error {
	f.watchdog = exec.CommandContext(ctx, f.argv[0], f.argv[1:]...)
	f.watchdog.Stderr = os.Stderr
	f.watchdog.SysProcAttr = host.Apart()
	ready, err := f.watchdog.StdoutPipe()
	if err != nil {
		return err
	}
	f.input, err = f.watchdog.StdinPipe()
	if err != nil {
		return err
	}
	if err := f.watchdog.Start(); err != nil {
		return err
	}
	_, err = bufio.NewReader(ready).ReadString('\n')
	return err
}

func (f *fence) close() {
	if f.input == nil {
		return
	}
	_ = f.input.Close()
	_ = f.watchdog.Wait() // The watchdog has logged whatever went wrong.
}

// extend moves the deadline. It does so even if the watchdog cannot be told.
func (f *fence) extend(until time.Time) error {
	err := f.inform(until)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.until = until
	return err
}

// inform gives the watchdog a deadline. If the watchdog has died, it starts another.
func (f *fence) inform(until time.Time) error {
	if !host.CanSuspend {
		return nil
	}
	write := func() error {
		// Only the wall clock is shared between processes, and it is trusted for no longer than this write takes.
		_, err := fmt.Fprintln(f.input, time.Now().Add(time.Until(until)).UnixNano())
		return err
	}
	if write() == nil {
		return nil
	}
	f.close()
	if err := f.spawn(context.Background()); err != nil {
		return err
	}
	return write()
}

// lapsed is how long ago the deadline passed. It is negative while it has not.
func (f *fence) lapsed() time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	return time.Since(f.until)
}

// pass waits until the deadline lies ahead, or ctx ends.
func (f *fence) pass(ctx context.Context) error {
	for f.lapsed() > 0 {
		if !notify.Sleep(ctx, 20*time.Millisecond) {
			break
		}
	}
	return context.Cause(ctx)
}

// fenced is an executor whose sandboxes start nothing beyond the fence.
type fenced struct {
	sandbox.Executor
	fence *fence
}

func (f fenced) Open(ctx context.Context, request sandbox.Request) (sandbox.Sandbox, error) {
	if err := f.fence.pass(ctx); err != nil {
		return nil, err
	}
	box, err := f.Executor.Open(ctx, request)
	return fencedSandbox{Sandbox: box, fence: f.fence}, err
}

type fencedSandbox struct {
	sandbox.Sandbox
	fence *fence
}

func (s fencedSandbox) Start(ctx context.Context, command sandbox.Command) (sandbox.Process, error) {
	if err := s.fence.pass(ctx); err != nil {
		return nil, err
	}
	return s.Sandbox.Start(ctx, command)
}

// watchOutage ends the jobs that cannot be suspended, or have been for too long.
func (d *Daemon) watchOutage() {
	limit := d.config.MaxOutage
	if !host.CanSuspend {
		limit = 0
	}
	for notify.Sleep(d.lifetime, 100*time.Millisecond) {
		leases := d.leases() // A lease that comes after this has moved the deadline.
		if d.fence.lapsed() > limit {
			for _, l := range leases {
				l.kill(d.lost("could not reach the server, and ended the job"))
			}
		}
	}
}
