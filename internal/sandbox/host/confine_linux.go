package host

import (
	"baton/internal/sandbox/cgroup"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// sacrifice has the kernel kill a step for memory before it kills Baton or the agent, as on GitHub's runner.
func sacrifice(pid int) {
	_ = os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid), sacrificialScore(), 0) // The process may have ended.
}

// sacrificialScore returns a step's oom_score_adj. It is above this process's own, which in a pod is high already.
var sacrificialScore = sync.OnceValue(func() []byte {
	const margin = 500
	const highest = 1000
	text, _ := os.ReadFile("/proc/self/oom_score_adj")
	own, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return fmt.Append(nil, min(max(own, 0)+margin, highest))
})

// fork starts a process, in the job's cgroup if it has one.
func (s *hostSandbox) fork(program string, argv []string, attributes *syscall.ProcAttr) (int, error) {
	forkExec := syscall.ForkExec
	if s.confined {
		forkExec = s.group.Fork
	}
	pid, err := forkExec(program, argv, attributes)
	if errors.Is(err, cgroup.ErrMustAdd) {
		return s.forkHeld(program, argv, attributes)
	}
	if err != nil {
		return 0, err
	}
	sacrifice(pid)
	return pid, nil
}

// forkHeld holds a process at its first instruction, by ptrace, until it has been moved to the job's cgroup.
// Nothing that it starts can then slip out.
func (s *hostSandbox) forkHeld(program string, argv []string, attributes *syscall.ProcAttr) (int, error) {
	runtime.LockOSThread() // Only the thread that forked may release the process.
	defer runtime.UnlockOSThread()
	attributes.Sys.Ptrace = true
	pid, err := syscall.ForkExec(program, argv, attributes)
	if err != nil {
		return 0, err
	}
	held, _ := wait(pid)
	sacrifice(pid)
	if err := errors.Join(held.Err, s.group.Add(pid), unix.PtraceDetach(pid)); err != nil {
		_ = unix.Kill(pid, unix.SIGKILL) // The reaper collects the process.
		return 0, err
	}
	return pid, nil
}
