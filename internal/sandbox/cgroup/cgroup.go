// Package cgroup limits and measures groups of processes, on either version of Linux's control groups.
package cgroup

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
)

const (
	// A CPU limit is a quota of microseconds in each cpuPeriod. The kernel takes no quota below minCPUQuota.
	cpuPeriod   = 100_000
	minCPUQuota = 1000
	// unlimited is below the number by which version 1 says that there is no limit.
	unlimited = 1 << 62
	// unified stands for version 2 in the place of a controller's name, as in /proc/self/cgroup.
	unified = ""
)

// Group is one control group. A nil Group measures nothing.
type Group struct {
	v2 bool
	// These are its folders, which in version 2 are the same. A controller that the group does not use has none.
	memory, cpu, pids string
	delegating        sync.Mutex
}

// Limits are what a group may use. A zero limit is none.
type Limits struct {
	Memory int64
	CPUs   float64
	// Processes counts threads too. PooledProcesses is for all the groups that are made with it, together.
	Processes, PooledProcesses int64
}

// accountsMemory is false for a group that limits nothing but processes.
func (l Limits) accountsMemory() bool { return l.Memory > 0 || l.CPUs > 0 || l.Processes <= 0 }

// Version returns 1 or 2.
func (g *Group) Version() int {
	if g.v2 {
		return 2
	}
	return 1
}

// Create makes a group below this process's own. A zero limit is none.
func Create(name string, memory int64, cpus float64) (*Group, error) {
	return Self().Child(name, Limits{Memory: memory, CPUs: cpus})
}

func write[T int | int64 | string](folder, name string, value T) error {
	return os.WriteFile(filepath.Join(folder, name), fmt.Append(nil, value), 0o600)
}

// Child makes a group below g.
func (g *Group) Child(name string, limits Limits) (*Group, error) {
	if g == nil || limits.CPUs > 0 && g.cpu == "" || limits.Processes > 0 && g.pids == "" {
		return nil, errors.New("this system has no control groups for them")
	}
	child := g.placeChild(name, limits)
	if err := g.makeChild(child, limits); err != nil {
		_ = child.Destroy() // A part of it may have been made.
		// Without the child's path, the error reads the same for every job, so that a run says it once.
		if reason := errors.Unwrap(err); reason != nil {
			err = reason
		}
		return nil, fmt.Errorf("cannot make a control group under %s: %w", g.memory, err)
	}
	return child, nil
}

// placeChild chooses the folders of a group below g.
func (g *Group) placeChild(name string, limits Limits) *Group {
	pooled := name
	if limits.PooledProcesses > 0 {
		pooled = filepath.Join(pool, name)
	}
	if g.v2 {
		name = pooled
	}
	child := &Group{v2: g.v2}
	if limits.accountsMemory() {
		child.memory = filepath.Join(g.memory, name)
	}
	if limits.CPUs > 0 {
		child.cpu = filepath.Join(g.cpu, name)
	}
	if limits.Processes > 0 {
		child.pids = filepath.Join(g.pids, pooled)
	}
	return child
}

func (g *Group) makeChild(child *Group, limits Limits) error {
	if err := g.delegate(limits); err != nil {
		return err
	}
	for _, folder := range child.folders() {
		if err := makeFolder(folder); err != nil {
			return err
		}
	}
	if g.v2 && child.pool() != "" {
		if err := enableControllers(child.pool(), limits); err != nil {
			return err
		}
	}
	if err := child.limitMemory(limits.Memory); err != nil {
		return err
	}
	if err := child.limitCPUs(limits.CPUs); err != nil {
		return err
	}
	return child.limitProcesses(limits)
}

// limitMemory also denies swap, where the kernel accounts for it: a job that swaps is as good as hung.
func (g *Group) limitMemory(bytes int64) error {
	if bytes <= 0 {
		return nil
	}
	if err := write(g.memory, g.byVersion("memory.limit_in_bytes", "memory.max"), bytes); err != nil {
		return err
	}
	if g.v2 {
		_ = write(g.memory, "memory.swap.max", 0)
	} else {
		_ = write(g.memory, "memory.memsw.limit_in_bytes", bytes)
	}
	return nil
}

func (g *Group) limitCPUs(cpus float64) error {
	if cpus <= 0 {
		return nil
	}
	quota := max(int64(cpus*cpuPeriod), minCPUQuota)
	if g.v2 {
		return write(g.cpu, "cpu.max", fmt.Sprintf("%d %d", quota, cpuPeriod))
	}
	if err := write(g.cpu, "cpu.cfs_period_us", cpuPeriod); err != nil {
		return err
	}
	return write(g.cpu, "cpu.cfs_quota_us", quota)
}

// byVersion picks the name that a file or a key has in the group's version.
func (g *Group) byVersion(v1, v2 string) string {
	if g != nil && g.v2 {
		return v2
	}
	return v1
}

// folders lists the group's folders, each once.
func (g *Group) folders() []string {
	folders := map[string]bool{g.memory: true, g.cpu: true, g.pids: true}
	delete(folders, "")
	return slices.Sorted(maps.Keys(folders))
}

// Add moves a process into the group.
func (g *Group) Add(pid int) error {
	for _, folder := range g.folders() {
		err := write(folder, "cgroup.procs", pid)
		if g.v2 && errors.Is(err, syscall.EBUSY) { // A Baton within the group has given it children.
			err = write(filepath.Join(folder, leaf), "cgroup.procs", pid)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
