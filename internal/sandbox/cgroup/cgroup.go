// Package cgroup limits and measures groups of processes, on either version of Linux's control groups.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	// A CPU limit is a quota of microseconds in each cpuPeriod. The kernel takes no quota below minCPUQuota.
	cpuPeriod   = 100_000
	minCPUQuota = 1000
	// unlimited is below the number by which version 1 says that there is no limit.
	unlimited = 1 << 62
	// leaf is where this process moves in version 2, in which a group with children may hold no process.
	leaf = "baton"
	// unified stands for version 2 in the place of a controller's name, as in /proc/self/cgroup.
	unified = ""
)

// Group is one control group. A nil Group measures nothing.
type Group struct {
	v2 bool
	// memory and cpu are its folders, which in version 2 are the same.
	memory, cpu string
	delegating  sync.Mutex
}

// Version returns 1 or 2.
func (g *Group) Version() int {
	if g.v2 {
		return 2
	}
	return 1
}

// Create makes a group below this process's own. A zero limit is none.
func Create(name string, memory int64, cpus float64) (*Group, error) {
	return Self().Child(name, memory, cpus)
}

func write[T int | int64 | string](folder, name string, value T) error {
	return os.WriteFile(filepath.Join(folder, name), fmt.Append(nil, value), 0o600)
}

// Child makes a group below g. A zero limit is none.
func (g *Group) Child(name string, memory int64, cpus float64) (*Group, error) {
	if g == nil || cpus > 0 && g.cpu == "" {
		return nil, errors.New("this system has no control groups for them")
	}
	child := &Group{v2: g.v2, memory: filepath.Join(g.memory, name)}
	if cpus > 0 {
		child.cpu = filepath.Join(g.cpu, name)
	}
	if err := g.makeChild(child, memory, cpus); err != nil {
		_ = child.Destroy() // A part of it may have been made.
		// Without the child's path, the error reads the same for every job, so that a run says it once.
		if reason := errors.Unwrap(err); reason != nil {
			err = reason
		}
		return nil, fmt.Errorf("cannot make a control group under %s: %w", g.memory, err)
	}
	return child, nil
}

func (g *Group) makeChild(child *Group, memory int64, cpus float64) error {
	if err := g.delegate(cpus > 0); err != nil {
		return err
	}
	for _, folder := range child.folders() {
		if err := os.Mkdir(folder, 0o755); err != nil {
			return err
		}
	}
	if err := child.limitMemory(memory); err != nil {
		return err
	}
	return child.limitCPUs(cpus)
}

// delegate lets a version 2 group's children have limits.
func (g *Group) delegate(cpu bool) error {
	if !g.v2 {
		return nil
	}
	g.delegating.Lock()
	defer g.delegating.Unlock()
	members, _ := os.ReadFile(filepath.Join(g.memory, "cgroup.procs"))
	if strings.TrimSpace(string(members)) == strconv.Itoa(os.Getpid()) {
		own := filepath.Join(g.memory, leaf)
		if err := os.MkdirAll(own, 0o755); err != nil {
			return err
		}
		if err := write(own, "cgroup.procs", os.Getpid()); err != nil {
			return err
		}
	}

	controllers := "+memory"
	if cpu {
		controllers += " +cpu"
	}
	return write(g.memory, "cgroup.subtree_control", controllers)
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
	folders := map[string]bool{g.memory: true, g.cpu: true}
	delete(folders, "")
	return slices.Sorted(maps.Keys(folders))
}

// Add moves a process into the group.
func (g *Group) Add(pid int) error {
	for _, folder := range g.folders() {
		if err := write(folder, "cgroup.procs", pid); err != nil {
			return err
		}
	}
	return nil
}

// Destroy kills whatever is still in the group, and removes it.
func (g *Group) Destroy() error {
	var err error
	for _, folder := range g.folders() {
		err = errors.Join(err, destroy(folder))
	}
	return err
}

// destroy empties and removes a group's folder. It keeps trying for a while, since killed processes take time to go.
func destroy(folder string) error {
	const patience = 10 * time.Second
	const pollInterval = 5 * time.Millisecond
	deadline := time.Now().Add(patience)
	for {
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			if entry.IsDir() {
				_ = destroy(filepath.Join(folder, entry.Name())) // If that fails, so does the removal of this folder.
			}
		}
		members, _ := os.ReadFile(filepath.Join(folder, "cgroup.procs"))
		for field := range strings.FieldsSeq(string(members)) {
			if pid, _ := strconv.Atoi(field); pid > 0 {
				kill(pid)
			}
		}
		err := os.Remove(folder)
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if time.Now().After(deadline) {
			return err
		}
		time.Sleep(pollInterval)
	}
}

func kill(pid int) {
	if process, err := os.FindProcess(pid); err == nil {
		_ = process.Kill() // The process may have ended.
		_ = process.Release()
	}
}

// DestroyAll destroys the groups below this process's own whose names start with prefix.
func DestroyAll(prefix string) {
	if Self() == nil {
		return
	}
	for _, parent := range Self().folders() {
		folders, _ := filepath.Glob(filepath.Join(parent, prefix+"*"))
		for _, folder := range folders {
			_ = destroy(folder) // The next run tries again.
		}
	}
}
