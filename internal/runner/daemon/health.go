package daemon

import (
	"baton/internal/base/bytesize"
	"baton/internal/base/filetree"
	"baton/internal/base/logs"
	"baton/internal/base/notify"
	"baton/internal/protocol/rpc"
	"baton/internal/sandbox/cgroup"
	"baton/internal/sandbox/host"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

// healthTimeout is long, since nvidia-smi can take seconds for each card. A hang is itself a failure.
const healthTimeout = 2 * time.Minute

// Health says when a runner is fit for jobs.
type Health struct {
	// Check is a program with its arguments, or nil. It runs at the start, in every Interval, and after a job that failed.
	Check       []string
	Interval    time.Duration
	MinFreeDisk int64
}

func (h Health) diskProblem(readings *rpc.Readings) string {
	if readings.DiskFree >= h.MinFreeDisk {
		return ""
	}
	return "its disk has less than " + bytesize.Format(h.MinFreeDisk) + " free"
}

func (r *Runner) readings() *rpc.Readings {
	readings := &rpc.Readings{}
	readings.DiskFree, _ = filetree.FreeSpace(r.WorkDir) // a disk that cannot be read has no room
	info, _ := os.ReadFile("/proc/meminfo")              // which only Linux has
	for line := range strings.Lines(string(info)) {
		var kibibytes int64
		if _, err := fmt.Sscanf(line, "MemTotal: %d", &kibibytes); err == nil {
			readings.MemoryTotal = kibibytes << 10
		} else if _, err := fmt.Sscanf(line, "MemAvailable: %d", &kibibytes); err == nil {
			readings.MemoryAvailable = kibibytes << 10
			break
		}
	}
	if group := cgroup.Self(); group != nil { // as in a container
		if limit := group.MemoryLimit(); limit > 0 && limit < readings.MemoryTotal {
			readings.MemoryTotal = limit
			readings.MemoryAvailable = max(limit-group.MemoryInUse(), 0)
		}
	}
	return readings
}

func (r *Runner) watchHealth() {
	for r.Health.Check != nil && notify.Sleep(r.lifetime, r.Health.Interval) {
		r.checkHealth(r.lifetime)
	}
}

// checkHealth returns why the check failed, or "".
func (r *Runner) checkHealth(ctx context.Context) (unhealthy string) {
	if r.Health.Check == nil {
		return ""
	}
	r.checks.Lock()
	defer r.checks.Unlock()
	if _, err := runProgram(ctx, r.Health.Check, r.WorkDir, r.environ(), healthTimeout); ctx.Err() != nil {
		return ""
	} else if err != nil {
		unhealthy = "its health check " + err.Error()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if unhealthy != r.unhealthy {
		r.unhealthy = unhealthy
		r.changed.Raise()
		r.Log.Warn("health changed", "healthy", unhealthy == "", "reason", unhealthy)
	}
	return unhealthy
}

// lastBytes keeps the end of what is written to it.
type lastBytes []byte

func (b *lastBytes) Write(p []byte) (int, error) {
	const kept = 256 << 10
	*b = append(*b, p...)
	if len(*b) > 2*kept {
		*b = bytes.Clone((*b)[len(*b)-kept:])
	}
	return len(p), nil
}

// runProgram returns the last lines of its output. Its error completes "the program ...".
func runProgram(ctx context.Context, argv []string, dir string, env []string, timeout time.Duration) (string, error) {
	ctx, done := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("did not end in %v", timeout))
	defer done()
	var output lastBytes
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir = dir
	cmd.Env = env
	cmd.Stdout = &output
	cmd.Stderr = &output
	cmd.WaitDelay = time.Second
	host.KeepQuotes(cmd)
	err := cmd.Run()
	text := strings.TrimSpace(logs.Plain(string(output)))
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) { // it may leave a daemon behind
		last := text[strings.LastIndex(text, "\n")+1:]
		err = cmp.Or(context.Cause(ctx), errors.New(strings.TrimSuffix(fmt.Sprintf("failed (%v): %.300s", err, last), ": ")))
	} else {
		err = nil
	}
	return strings.TrimPrefix(text+"\n", "\n"), err
}
