package daemon

import (
	"baton/internal/base/bytesize"
	"baton/internal/base/filetree"
	"baton/internal/base/notify"
	"baton/internal/protocol/rpc"
	"baton/internal/sandbox/cgroup"
	"context"
	"fmt"
	"os"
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

func (d *Daemon) readings() *rpc.Readings {
	readings := &rpc.Readings{}
	readings.DiskFree, _ = filetree.FreeSpace(d.config.WorkDir) // A disk that cannot be read has no room.
	info, _ := os.ReadFile("/proc/meminfo")                     // Only Linux has this file.
	for line := range strings.Lines(string(info)) {
		var kibibytes int64
		if _, err := fmt.Sscanf(line, "MemTotal: %d", &kibibytes); err == nil {
			readings.MemoryTotal = kibibytes << 10
		} else if _, err := fmt.Sscanf(line, "MemAvailable: %d", &kibibytes); err == nil {
			readings.MemoryAvailable = kibibytes << 10
			break
		}
	}
	if group := cgroup.Self(); group != nil { // The runner may be in a container.
		if limit := group.MemoryLimit(); limit > 0 && limit < readings.MemoryTotal {
			readings.MemoryTotal = limit
			readings.MemoryAvailable = max(limit-group.MemoryInUse(), 0)
		}
	}
	return readings
}

func (d *Daemon) watchHealth() {
	for d.config.Health.Check != nil && notify.Sleep(d.lifetime, d.config.Health.Interval) {
		d.checkHealth(d.lifetime)
	}
}

// checkHealth returns why the check failed, or "".
func (d *Daemon) checkHealth(ctx context.Context) string {
	if d.config.Health.Check == nil {
		return ""
	}
	d.checking.Lock()
	defer d.checking.Unlock()
	_, err := runProgram(ctx, d.config.Health.Check, d.config.WorkDir, d.runner.Environ(), healthTimeout)
	if ctx.Err() != nil {
		return ""
	}
	unhealthy := ""
	if err != nil {
		unhealthy = "its health check " + err.Error()
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	if unhealthy != d.unhealthy {
		d.unhealthy = unhealthy
		d.changed.Raise()
		d.config.Log.Warn("health changed", "healthy", unhealthy == "", "reason", unhealthy)
	}
	return unhealthy
}
