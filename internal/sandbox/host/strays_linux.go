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
	cgroup.DestroyAll(groupName(workDir))
	Suspended{}.Add(workDir) // A job that forks without end must stand still to be killed.
	endMarked("RUNNER_WORKSPACE=" + workDir + "/")
}

// endMarked kills the processes that have a variable starting with mark, and waits for them to go.
func endMarked(mark string) {
	deadline := time.Now().Add(killPatience)
	for time.Now().Before(deadline) {
		if again := killMarked(mark); !again {
			return
		}
	}
}

// killMarked makes one pass for endMarked, and reports whether another is needed.
func killMarked(mark string) bool {
	again := false
	for _, pid := range allProcesses() {
		if pid == os.Getpid() {
			continue
		}
		environ, starting := environOf(pid)
		if starting {
			again = true
		} else if bytes.Contains(environ, []byte("\x00"+mark)) && killTree(pid, map[int]bool{}) {
			again = true
		}
	}
	return again
}

// CanSuspend says whether Suspended works on this system.
const CanSuspend = true

// Add stops the processes of the jobs that work under workDir, where they are.
func (stopped Suspended) Add(workDir string) {
	mark := []byte("\x00RUNNER_WORKSPACE=" + workDir + "/")
	deadline := time.Now().Add(time.Second)
	// A process may be born during a pass, so the last pass is one that finds no more.
	for time.Now().Before(deadline) {
		if again := stopped.addMarked(mark); !again {
			return
		}
	}
}

// addMarked makes one pass for Add, and reports whether another is needed.
func (stopped Suspended) addMarked(mark []byte) bool {
	before := len(stopped)
	unsure := false
	for _, pid := range allProcesses() {
		environ, starting := environOf(pid)
		if starting {
			unsure = true
		} else if bytes.Contains(environ, mark) && pid != os.Getpid() {
			stopped.addTree(pid)
		}
	}
	return unsure || len(stopped) > before
}

func (stopped Suspended) addTree(pid int) {
	stopped[pid] = true
	_ = syscall.Kill(pid, syscall.SIGSTOP) // The process may have ended.
	for _, child := range children(pid, "*") {
		stopped.addTree(child)
	}
}

// Resume lets all the stopped processes go on.
func (stopped Suspended) Resume() {
	for pid := range stopped {
		_ = syscall.Kill(pid, syscall.SIGCONT) // The process may have been killed.
	}
}

// environOf returns a process's NUL-separated variables. Starting is true for a process that is
// in the middle of an exec, and so shows neither variables nor arguments yet.
func environOf(pid int) (environ []byte, starting bool) {
	process := "/proc/" + strconv.Itoa(pid)
	environ, err := os.ReadFile(process + "/environ")
	if err != nil || len(environ) > 0 {
		return environ, false
	}
	arguments, _ := os.ReadFile(process + "/cmdline")
	// A zombie and a thread of the kernel have no arguments either, but they also have no program.
	_, err = os.Readlink(process + "/exe")
	hasProgram := err == nil
	environ, _ = os.ReadFile(process + "/environ")
	return environ, len(arguments) == 0 && hasProgram
}
