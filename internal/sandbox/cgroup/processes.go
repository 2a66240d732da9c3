package cgroup

import (
	"errors"
	"os"
	"path/filepath"
)

// pool names the group that holds the groups of all jobs, and has the limit on their processes together.
// The Batons of one group share it.
const pool = "baton-jobs"

// makeFolder makes a group's folder, and its pool. A job that ends removes an empty pool, so this may take several tries.
func makeFolder(folder string) error {
	const tries = 5
	var err error
	for range tries {
		if err = os.MkdirAll(folder, 0o755); err == nil {
			break
		}
	}
	return err
}

// pool returns the folder of the pool that the group is in, or "".
func (g *Group) pool() string {
	if parent := filepath.Dir(g.pids); filepath.Base(parent) == pool {
		return parent
	}
	return ""
}

func (g *Group) limitProcesses(limits Limits) error {
	if limits.Processes <= 0 {
		return nil
	}
	if limits.PooledProcesses > 0 {
		if err := write(g.pool(), "pids.max", limits.PooledProcesses); err != nil {
			return err
		}
	}
	return write(g.pids, "pids.max", limits.Processes)
}

// ProcessCounts is the state of a group's limit on processes. Threads count as processes, and what is unknown is zero.
type ProcessCounts struct {
	Limit, Current, Peak int64
}

func processCountsIn(folder string) ProcessCounts {
	return ProcessCounts{
		Limit:   readNumber(folder, "pids.max", ""),
		Current: readNumber(folder, "pids.current", ""),
		Peak:    readNumber(folder, "pids.peak", ""),
	}
}

// Processes returns the group's own counts.
func (g *Group) Processes() ProcessCounts {
	if g == nil {
		return ProcessCounts{}
	}
	return processCountsIn(g.pids)
}

// RefusedForks counts the processes and threads that the kernel has not let the group start.
// In version 1, the limit that refused them may be that of a group above.
func (g *Group) RefusedForks() int64 { return readNumber(g.pids, "pids.events", "max") }

// PoolIsFull reports whether the jobs together have as many processes as they may.
func (g *Group) PoolIsFull() bool {
	limit := readNumber(g.pool(), "pids.max", "")
	nearly := limit - limit/16 // Some processes are always ending.
	return limit > 0 && readNumber(g.pool(), "pids.current", "") >= nearly
}

// ProcessCeiling returns the lowest limit on processes of the group and of those above it, or 0 if none has one.
func (g *Group) ProcessCeiling() int64 {
	if g == nil || g.pids == "" {
		return 0
	}
	var lowest int64
	for folder := g.pids; isGroup(folder); folder = filepath.Dir(folder) {
		if limit := readNumber(folder, "pids.max", ""); limit > 0 && (lowest == 0 || limit < lowest) {
			lowest = limit
		}
	}
	return lowest
}

func isGroup(folder string) bool {
	_, err := os.Stat(filepath.Join(folder, "cgroup.procs"))
	return err == nil
}

// Empty kills all that is in a group with a limit on processes, and in those below it. The group can then be used again.
func (g *Group) Empty() error {
	limit := g.Processes().Limit
	err := untilDone(func() error {
		if killMembers(g.pids) {
			return errors.New("some processes of the job will not end")
		}
		return nil
	})
	return errors.Join(err, write(g.pids, "pids.max", limit))
}
