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
		for _, pid := range allProcesses() {
			if pid != os.Getpid() {
				environ, starting := environOf("/proc/" + strconv.Itoa(pid))
				found = starting || bytes.Contains(environ, []byte("\x00"+mark)) && killTree(pid, map[int]bool{}) || found
			}
		}
	}
}

// environOf also reports a process that is in the middle of an exec, and so shows neither variables nor arguments yet.
func environOf(process string) (environ []byte, starting bool) {
	environ, err := os.ReadFile(process + "/environ")
	if err != nil || len(environ) > 0 {
		return environ, false
	}
	arguments, _ := os.ReadFile(process + "/cmdline")
	_, noProgram := os.Readlink(process + "/exe") // as with a zombie, or a thread of the kernel
	environ, _ = os.ReadFile(process + "/environ")
	return environ, len(arguments) == 0 && noProgram == nil
}
