package host

import (
	"baton/internal/cgroup"
	"bytes"
	"os"
	"strconv"
	"time"
)

// EndStrays kills the processes of the jobs that worked under workDir, for a Baton that was itself killed.
func EndStrays(workDir string) {
	endMarked("RUNNER_WORKSPACE=" + workDir + "/")
	cgroup.DestroyAll(groupName(workDir))
}

// endMarked kills the processes that have a variable starting with mark, and waits for them to go.
func endMarked(mark string) {
	for found, deadline := true, time.Now().Add(killPatience); found && time.Now().Before(deadline); {
		found = false
		entries, _ := os.ReadDir("/proc")
		for _, entry := range entries {
			if pid, err := strconv.Atoi(entry.Name()); err == nil && pid != os.Getpid() {
				if environ, _ := os.ReadFile("/proc/" + entry.Name() + "/environ"); bytes.Contains(environ, []byte("\x00"+mark)) {
					found = killTree(pid, map[int]bool{}) || found
				}
			}
		}
	}
}
