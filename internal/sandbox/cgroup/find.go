package cgroup

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// Self returns the group that this process was started in, or nil where there is none.
var Self = sync.OnceValue(func() *Group { return Find("/") })

// Find reads this process's group from the proc and sys folders under root. It returns nil if there is none.
func Find(root string) *Group {
	folders := findFolders(root, readMemberships(root))
	if folders["memory"] != "" {
		return &Group{memory: folders["memory"], cpu: folders["cpu"], pids: folders["pids"]}
	}
	if folder := folders[unified]; folder != "" {
		if filepath.Base(folder) == leaf { // The Baton that started this process has moved there.
			folder = filepath.Dir(folder)
		}
		return &Group{v2: true, memory: folder, cpu: folder, pids: folder}
	}
	return nil
}

// readMemberships returns the path of this process's group for each controller.
func readMemberships(root string) map[string]string {
	text, _ := os.ReadFile(filepath.Join(root, "proc/self/cgroup"))
	paths := map[string]string{}
	for line := range strings.Lines(string(text)) {
		// A line reads "4:cpu,cpuacct:/user.slice".
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) != 3 {
			continue
		}
		for controller := range strings.SplitSeq(fields[1], ",") {
			paths[controller] = fields[2]
		}
	}
	return paths
}

// findFolders returns, for each controller, the folder where the group with its path is mounted.
func findFolders(root string, paths map[string]string) map[string]string {
	text, _ := os.ReadFile(filepath.Join(root, "proc/self/mountinfo"))
	folders := map[string]string{}
	for line := range strings.Lines(string(text)) {
		// A line reads "35 24 0:30 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory".
		before, after, _ := strings.Cut(line, " - ")
		mount := strings.Fields(before)
		source := strings.Fields(after)
		if len(mount) < 5 || len(source) < 3 || !strings.HasPrefix(source[0], "cgroup") {
			continue
		}
		mountedGroup := mount[3] // In a container, this is the container's own group.
		mountPoint := mount[4]
		controllers := strings.Split(source[2], ",")
		if source[0] == "cgroup2" {
			controllers = []string{unified}
		}
		for _, controller := range controllers {
			if below, err := filepath.Rel(mountedGroup, paths[controller]); err == nil && filepath.IsLocal(below) {
				folders[controller] = filepath.Join(root, mountPoint, below)
			}
		}
	}
	return folders
}
