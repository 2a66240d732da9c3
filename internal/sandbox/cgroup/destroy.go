package cgroup

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Destroy kills whatever is still in the group, and removes it.
func (g *Group) Destroy() error {
	var err error
	for _, folder := range g.folders() {
		err = errors.Join(err, destroy(folder))
	}
	if g.pool() != "" {
		_ = os.Remove(g.pool()) // This fails while it holds another job.
	}
	return err
}

// DestroyAll destroys the groups below this process's own whose names start with prefix.
func DestroyAll(prefix string) {
	if Self() == nil {
		return
	}
	for _, parent := range Self().folders() {
		direct, _ := filepath.Glob(filepath.Join(parent, prefix+"*"))
		pooled, _ := filepath.Glob(filepath.Join(parent, pool, prefix+"*"))
		for _, folder := range slices.Concat(pooled, direct) {
			_ = destroy(folder) // The next run tries again.
		}
		if len(pooled) > 0 {
			_ = os.Remove(filepath.Join(parent, pool)) // This fails while it holds another job.
		}
	}
}

// destroy empties and removes a group's folder.
func destroy(folder string) error {
	if remove(folder) == nil {
		return nil
	}
	return untilDone(func() error {
		killMembers(folder)
		return removeTree(folder)
	})
}

// untilDone repeats work for a while if it fails, since killed processes take time to go.
func untilDone(work func() error) error {
	const patience = 10 * time.Second
	const pollInterval = 5 * time.Millisecond
	deadline := time.Now().Add(patience)
	for {
		if err := work(); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pollInterval)
	}
}

func removeTree(folder string) error {
	for _, below := range subgroups(folder) {
		_ = removeTree(below) // If that fails, so does the removal of this folder.
	}
	return remove(folder)
}

// remove removes an empty group, if it exists. A read-only file system refuses even to remove one that does not.
func remove(folder string) error {
	err := os.Remove(folder)
	if err == nil {
		return nil
	}
	if _, statErr := os.Lstat(folder); errors.Is(statErr, fs.ErrNotExist) {
		return nil
	}
	return err
}

// killMembers kills the processes of a group and of those below it, and reports whether there were any.
// It first forbids new processes, which would take the places of the killed ones.
func killMembers(folder string) bool {
	if readNumber(folder, "pids.max", "") > 0 {
		_ = write(folder, "pids.max", 0) // Without this, it only takes more rounds.
	}
	found := false
	for _, pid := range members(folder) {
		if pid != os.Getpid() { // One of this process's threads is a member while it starts a step.
			found = true
			kill(pid)
		}
	}
	for _, below := range subgroups(folder) {
		found = killMembers(below) || found
	}
	return found
}

func subgroups(folder string) []string {
	var folders []string
	entries, _ := os.ReadDir(folder) // The group may be gone.
	for _, entry := range entries {
		if entry.IsDir() {
			folders = append(folders, filepath.Join(folder, entry.Name()))
		}
	}
	return folders
}

// members returns the ids of the processes that are directly in a group.
func members(folder string) []int {
	var pids []int
	text, _ := os.ReadFile(filepath.Join(folder, "cgroup.procs")) // The group may be gone.
	for field := range strings.FieldsSeq(string(text)) {
		if pid, _ := strconv.Atoi(field); pid > 0 {
			pids = append(pids, pid)
		}
	}
	return pids
}

func kill(pid int) {
	if process, err := os.FindProcess(pid); err == nil {
		_ = process.Kill() // The process may have ended.
		_ = process.Release()
	}
}
