package cgroup

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// read returns a number from a file of the memory controller.
func (g *Group) read(file, key string) int64 {
	if g == nil {
		return 0
	}
	return readNumber(g.memory, file, key)
}

// readNumber returns a file's only number or, given a key, the one after the key. It returns 0 for whatever is missing.
func readNumber(folder, file, key string) int64 {
	if folder == "" {
		return 0
	}
	data, _ := os.ReadFile(filepath.Join(folder, file))
	fields := strings.Fields(string(data))
	if key != "" {
		i := slices.Index(fields, key)
		if i < 0 {
			return 0
		}
		fields = fields[i+1:]
	}
	if len(fields) == 0 {
		return 0
	}
	n, _ := strconv.ParseInt(fields[0], 10, 64)
	return n
}

// AccountsMemory reports whether the group measures the memory of its processes.
func (g *Group) AccountsMemory() bool { return g != nil && g.memory != "" }

// MemoryKills counts the processes of the group that the kernel has killed for memory.
func (g *Group) MemoryKills() int64 {
	return g.read(g.byVersion("memory.oom_control", "memory.events"), "oom_kill")
}

// MemoryLimit returns the group's own limit, or 0.
func (g *Group) MemoryLimit() int64 {
	if limit := g.read(g.byVersion("memory.limit_in_bytes", "memory.max"), ""); limit < unlimited {
		return limit
	}
	return 0
}

// MemoryInUse returns the group's memory less its page cache, which the kernel takes back when it must.
func (g *Group) MemoryInUse() int64 {
	private := g.read("memory.stat", g.byVersion("total_rss", "anon"))
	shared := g.read("memory.stat", g.byVersion("total_shmem", "shmem"))
	return private + shared
}

// MemoryPeak returns the most that was ever charged to the group, page cache included.
func (g *Group) MemoryPeak() int64 {
	return g.read(g.byVersion("memory.max_usage_in_bytes", "memory.peak"), "")
}
