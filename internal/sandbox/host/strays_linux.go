package host

import (
	"baton/internal/sandbox/cgroup"
	"bytes"
	"os"
	"strconv"
	"syscall"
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

// CanSuspend says whether Suspended works on this system.
const CanSuspend = true

// Add stops the processes of the jobs that work under workDir, where they are.
func (stopped Suspended) Add(workDir string) {
	mark := []byte("\x00RUNNER_WORKSPACE=" + workDir + "/")
	var stopTree func(pid int)
	stopTree = func(pid int) {
		stopped[pid] = true
		_ = syscall.Kill(pid, syscall.SIGSTOP) // it may have ended
		for _, child := range children(pid, "*") {
			stopTree(child)
		}
	}
	// One may have been born during a pass, so the last pass is one that finds no more.
	for before, deadline := -1, time.Now().Add(time.Second); before != len(stopped) && time.Now().Before(deadline); {
		before = len(stopped)
		for _, pid := range allProcesses() {
			if environ, starting := environOf("/proc/" + strconv.Itoa(pid)); starting {
				before = -1
			} else if bytes.Contains(environ, mark) {
				stopTree(pid)
			}
		}
	}
}

// Resume lets them all go on.
func (stopped Suspended) Resume() {
	for pid := range stopped {
		_ = syscall.Kill(pid, syscall.SIGCONT) // it may have been killed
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
