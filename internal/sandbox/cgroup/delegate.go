package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// leaf is where Baton's own processes move in version 2, in which a group with children may hold no process.
const leaf = "baton-self"

// delegate lets a version 2 group's children have limits.
func (g *Group) delegate(limits Limits) error {
	if !g.v2 {
		return nil
	}
	g.delegating.Lock()
	defer g.delegating.Unlock()
	if err := g.vacate(); err != nil {
		return err
	}
	return enableControllers(g.memory, limits)
}

func enableControllers(folder string, limits Limits) error {
	var controllers []string
	if limits.accountsMemory() {
		controllers = append(controllers, "+memory")
	}
	if limits.CPUs > 0 {
		controllers = append(controllers, "+cpu")
	}
	if limits.Processes > 0 {
		controllers = append(controllers, "+pids")
	}
	return write(folder, "cgroup.subtree_control", strings.Join(controllers, " "))
}

// vacate moves a group's processes to its leaf. They must all be Baton's: a runner, its watchdog, its server, or their helpers.
func (g *Group) vacate() error {
	// Only the root has no type. It may hold processes beside its children.
	if _, err := os.Stat(filepath.Join(g.memory, "cgroup.type")); err != nil {
		return nil //nolint:nilerr // See above.
	}
	const rounds = 5 // A helper can be born while the others move.
	own := filepath.Join(g.memory, leaf)
	for range rounds {
		pids := members(g.memory)
		if len(pids) == 0 {
			break
		}
		if slices.ContainsFunc(pids, func(pid int) bool { return isForeign(pid, slices.Concat(pids, members(own))) }) {
			return errors.New("other programs share it")
		}
		if err := os.MkdirAll(own, 0o755); err != nil {
			return err
		}
		for _, pid := range pids {
			_ = write(own, "cgroup.procs", pid) // It may have ended. If it stays, the controllers cannot be enabled.
		}
	}
	return nil
}

// isForeign reports whether a process is no Baton, and descends from none among the given processes.
func isForeign(pid int, among []int) bool {
	ownName, _ := describeProcess(os.Getpid())
	for slices.Contains(among, pid) {
		name, parent := describeProcess(pid)
		if name == ownName || name == "" { // A process without a name has ended.
			return false
		}
		pid = parent
	}
	return true
}

func describeProcess(pid int) (name string, parent int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	for line := range strings.Lines(string(status)) {
		switch key, value, _ := strings.Cut(strings.TrimSpace(line), ":\t"); key {
		case "Name":
			name = value
		case "PPid":
			parent, _ = strconv.Atoi(value)
		}
	}
	return name, parent
}
