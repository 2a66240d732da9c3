package daemon

import (
	"baton/internal/base/notify"
	"baton/internal/sandbox"
	"baton/internal/sandbox/host"
	"bufio"
	"cmp"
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

func (f *fence) spawn(ctx context.Context) (err error) {
	f.watchdog = exec.CommandContext(ctx, f.argv[0], f.argv[1:]...)
	f.watchdog.Stderr = os.Stderr
	f.watchdog.SysProcAttr = host.Apart()
	ready, outErr := f.watchdog.StdoutPipe()
	f.input, err = f.watchdog.StdinPipe()
	if cmp.Or(outErr, err) != nil {
		return cmp.Or(outErr, err)
	}
	err = f.watchdog.Start()
	if err == nil {
		_, err = bufio.NewReader(ready).ReadString('\n')
	}
	return err
}

func (f *fence) close() {
	if f.input != nil {
		_, _ = f.input.Close(), f.watchdog.Wait() // it has said what went wrong
	}
}

// extend moves the deadline.
func (f *fence) extend(until time.Time) (err error) {
	tell := func() error {
		// Only the wall clock is shared between processes, and it is trusted for no longer than this write takes.
		_, err := fmt.Fprintln(f.input, time.Now().Add(time.Until(until)).UnixNano())
		return err
	}
	if host.CanSuspend && tell() != nil {
		f.close()
		err = f.spawn(context.Background())
		if err == nil {
			err = tell()
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.until = until
	return err
}

// lapsed is how long ago the deadline passed. It is negative while it has not.
func (f *fence) lapsed() time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	return time.Since(f.until)
}

func (f *fence) pass(ctx context.Context) error {
	for f.lapsed() > 0 && notify.Sleep(ctx, 20*time.Millisecond) { //nolint:revive // the condition does the waiting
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
	return fencedSandbox{box, f.fence}, err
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
func (r *Runner) watchOutage() {
	limit := r.MaxOutage
	if !host.CanSuspend {
		limit = 0
	}
	for notify.Sleep(r.lifetime, 100*time.Millisecond) {
		if leases := r.leases(); r.fence.lapsed() > limit {
			for _, l := range leases {
				l.kill(r.lost("could not reach the server, and ended the job"))
			}
		}
	}
}
