package host

import (
	"baton/internal/cgroup"
	"bytes"
	"os"
	"strconv"
)

// EndStrays kills the processes of the jobs that worked under workDir, for a Baton that was itself killed.
func EndStrays(workDir string) {
	defer cgroup.DestroyAll(groupName(workDir))
	mark := []byte("\x00RUNNER_WORKSPACE=" + workDir + "/")
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && pid != os.Getpid() {
			if environ, _ := os.ReadFile("/proc/" + entry.Name() + "/environ"); bytes.Contains(environ, mark) {
				killTree(pid, map[int]bool{})
			}
		}
	}
}
