// Package cgroup limits and measures groups of processes, on either version of Linux's control groups.
package cgroup

import (
	"cmp"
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
	cpuPeriod = 100_000
	// unlimited is below the number by which version 1 says that there is no limit.
	unlimited = 1 << 62
	// leaf is where this process moves in version 2, in which a group with children may hold no process.
	leaf = "baton"
)

// Group is one control group. A nil Group measures nothing.
type Group struct {
	v2 bool
	// memory and cpu are its folders, which in version 2 are the same.
	memory, cpu string
	delegating  sync.Mutex
}

// Self returns the group that this process was started in, or nil where there is none.
var Self = sync.OnceValue(func() *Group { return Find("/") })

// Find reads this process's group from the proc and sys folders under root.
func Find(root string) *Group {
	memberships, _ := os.ReadFile(filepath.Join(root, "proc/self/cgroup"))
	paths := map[string]string{} // by controller; version 2 has the name ""
	for line := range strings.Lines(string(memberships)) {
		if fields := strings.SplitN(strings.TrimSpace(line), ":", 3); len(fields) == 3 {
			for controller := range strings.SplitSeq(fields[1], ",") {
				paths[controller] = fields[2]
			}
		}
	}
	mounts, _ := os.ReadFile(filepath.Join(root, "proc/self/mountinfo"))
	folders := map[string]string{}
	for line := range strings.Lines(string(mounts)) {
		before, after, _ := strings.Cut(line, " - ")
		mount := strings.Fields(before)
		source := strings.Fields(after)
		if len(mount) < 5 || len(source) < 3 || !strings.HasPrefix(source[0], "cgroup") {
			continue
		}
		controllers := strings.Split(source[2], ",")
		if source[0] == "cgroup2" {
			controllers = []string{""}
		}
		for _, controller := range controllers {
			// In a container the mount starts at its own group.
			if below, err := filepath.Rel(mount[3], paths[controller]); err == nil && filepath.IsLocal(below) {
				folders[controller] = filepath.Join(root, mount[4], below)
			}
		}
	}
	if folders["memory"] != "" {
		return &Group{memory: folders["memory"], cpu: folders["cpu"]}
	} else if folders[""] != "" {
		return &Group{v2: true, memory: folders[""], cpu: folders[""]}
	}
	return nil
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

func write(folder, name string, value any) error {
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
	err := g.delegate(cpus > 0)
	for _, folder := range child.folders() {
		if err == nil {
			err = os.Mkdir(folder, 0o755)
		}
	}
	if err == nil {
		err = child.limit(memory, cpus)
	}
	if err != nil {
		_ = child.Destroy() // of what was made, if anything
		// The same words for every job, so that a run says it once.
		return nil, fmt.Errorf("cannot make a control group under %s: %w", g.memory, cmp.Or(errors.Unwrap(err), err))
	}
	return child, nil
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
		if err := cmp.Or(os.MkdirAll(own, 0o755), write(own, "cgroup.procs", os.Getpid())); err != nil {
			return err
		}
	}
	return write(g.memory, "cgroup.subtree_control", map[bool]string{false: "+memory", true: "+memory +cpu"}[cpu])
}

// limit also denies swap, where the kernel accounts for it: a job that swaps is as good as hung.
func (g *Group) limit(memory int64, cpus float64) (err error) {
	quota := max(int64(cpus*cpuPeriod), 1000)
	if memory > 0 && g.v2 {
		err = write(g.memory, "memory.max", memory)
		_ = write(g.memory, "memory.swap.max", 0)
	} else if memory > 0 {
		err = write(g.memory, "memory.limit_in_bytes", memory)
		_ = write(g.memory, "memory.memsw.limit_in_bytes", memory)
	}
	if cpus > 0 && g.v2 {
		err = cmp.Or(err, write(g.cpu, "cpu.max", fmt.Sprint(quota, " ", cpuPeriod)))
	} else if cpus > 0 {
		err = cmp.Or(err, write(g.cpu, "cpu.cfs_period_us", cpuPeriod), write(g.cpu, "cpu.cfs_quota_us", quota))
	}
	return err
}

func (g *Group) folders() []string {
	folders := map[string]bool{g.memory: true, g.cpu: true}
	delete(folders, "")
	return slices.Sorted(maps.Keys(folders))
}

// Add moves a process into the group.
func (g *Group) Add(pid int) (err error) {
	for _, folder := range g.folders() {
		err = cmp.Or(err, write(folder, "cgroup.procs", pid))
	}
	return err
}

// Destroy kills whatever is still in the group, and removes it.
func (g *Group) Destroy() (err error) {
	for _, folder := range g.folders() {
		err = errors.Join(err, destroy(folder))
	}
	return err
}

func destroy(folder string) error {
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(5 * time.Millisecond) {
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			if entry.IsDir() {
				_ = destroy(filepath.Join(folder, entry.Name())) // removing this one reports it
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
		} else if time.Now().After(deadline) {
			return err
		}
	}
}

func kill(pid int) {
	if process, err := os.FindProcess(pid); err == nil {
		_, _ = process.Kill(), process.Release() // it may have ended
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
			_ = destroy(folder) // the next run tries again
		}
	}
}

// read returns a file's one number or, with a key, the number after it. What is missing is 0.
func (g *Group) read(v1File, v2File, key string) int64 {
	if g == nil {
		return 0
	}
	data, _ := os.ReadFile(filepath.Join(g.memory, map[bool]string{false: v1File, true: v2File}[g.v2]))
	fields := append(strings.Fields(string(data)), "")
	i := slices.Index(fields, key) + 1
	if key == "" {
		i = 0
	} else if i == 0 {
		return 0
	}
	n, _ := strconv.ParseInt(fields[i], 10, 64)
	return n
}

// MemoryKills counts the processes of the group that the kernel has killed for memory.
func (g *Group) MemoryKills() int64 {
	return g.read("memory.oom_control", "memory.events", "oom_kill")
}

// MemoryLimit returns the group's own limit, or 0.
func (g *Group) MemoryLimit() int64 {
	if limit := g.read("memory.limit_in_bytes", "memory.max", ""); limit < unlimited {
		return limit
	}
	return 0
}

// MemoryInUse leaves out the page cache, which the kernel takes back when it must.
func (g *Group) MemoryInUse() int64 {
	if g != nil && g.v2 {
		return g.read("", "memory.stat", "anon") + g.read("", "memory.stat", "shmem")
	}
	return g.read("memory.stat", "", "total_rss") + g.read("memory.stat", "", "total_shmem")
}

// MemoryPeak is the most that was ever charged to the group, page cache included.
func (g *Group) MemoryPeak() int64 { return g.read("memory.max_usage_in_bytes", "memory.peak", "") }
