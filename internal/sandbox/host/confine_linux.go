package host

import (
	"bytes"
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

// rusageUnit is the bytes in which Linux counts a peak.
const rusageUnit = 1024

// sacrifice has the kernel kill a step for memory before it kills Baton or the agent, as on GitHub's runner.
func sacrifice(pid int) {
	_ = os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid), sacrificialScore(), 0) // it may have ended
}

// sacrificialScore is above this process's own, which in a pod is high already.
var sacrificialScore = sync.OnceValue(func() []byte {
	text, _ := os.ReadFile("/proc/self/oom_score_adj")
	own, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return fmt.Append(nil, min(max(own, 0)+500, 1000))
})

// fork starts a process. One that belongs in the job's cgroup is held at its first instruction,
// by ptrace, until it has been moved there: nothing that it starts can then slip out.
func (s *hostSandbox) fork(program string, argv []string, attributes *syscall.ProcAttr) (int, error) {
	if !s.confined {
		pid, err := syscall.ForkExec(program, argv, attributes)
		if err == nil {
			sacrifice(pid)
		}
		return pid, err
	}
	runtime.LockOSThread() // only the thread that forked may release it
	defer runtime.UnlockOSThread()
	attributes.Sys.Ptrace = true
	pid, err := syscall.ForkExec(program, argv, attributes)
	if err != nil {
		return 0, err
	}
	held, _ := wait(pid)
	sacrifice(pid)
	if err = errors.Join(held.Err, s.group.Add(pid), unix.PtraceDetach(pid)); err != nil {
		_ = unix.Kill(pid, unix.SIGKILL) // the reaper collects it
		return 0, err
	}
	return pid, nil
}

// residentUnder adds up the memory of a process and its descendants, less the files that they map.
func residentUnder(pid int) int64 {
	var size, resident, shared int64
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
	_, _ = fmt.Sscan(string(data), &size, &resident, &shared) // it may have ended
	total := (resident - shared) * int64(os.Getpagesize())
	for _, child := range children(pid, "*") {
		total += residentUnder(child)
	}
	return total
}

// cpuUnder adds up the seconds on CPUs of a process, its descendants, and those that they have waited for.
func cpuUnder(pid int) (seconds float64) {
	const ticksPerSecond = 100 // USER_HZ
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	// After the name, which may hold anything, utime, stime, cutime and cstime are the 12th to the 15th.
	if fields := strings.Fields(string(data[bytes.LastIndexByte(data, ')')+1:])); len(fields) >= 15 {
		for _, field := range fields[11:15] {
			ticks, _ := strconv.ParseFloat(field, 64)
			seconds += ticks / ticksPerSecond
		}
	}
	for _, child := range children(pid, "*") {
		seconds += cpuUnder(child)
	}
	return seconds
}
