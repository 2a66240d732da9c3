package host

import (
	"bytes"
	"errors"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// pipe makes a pipe that no child inherits. That takes two steps on macOS, so no fork may come between them.
func pipe(fds *[2]int) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := unix.Pipe(fds[:]); err != nil {
		return err
	}
	unix.CloseOnExec(fds[0])
	unix.CloseOnExec(fds[1])
	return nil
}

func (s *hostSandbox) fork(program string, argv []string, attributes *syscall.ProcAttr) (int, error) {
	return syscall.ForkExec(program, argv, attributes)
}

// residentUnder returns 0, since macOS has no cheap source for it. The kernel's own peak is reported when the step ends.
func residentUnder(int) int64 { return 0 }

// cpuUnder returns 0, for the same reason.
func cpuUnder(int) float64 { return 0 }

// rusageUnit is how many bytes one unit of Rusage.Maxrss is on macOS.
const rusageUnit = 1

// widen does nothing, since a pipe's size cannot be set on macOS.
func widen(_, _ int) {}

func processAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// family is the processes of one job. macOS has no subreaper, so they are found
// among the user's by their session or by the tracking id in their environment.
type family struct {
	mark     []byte
	mu       sync.Mutex
	sessions map[int]bool
}

func newFamily(_, trackingID string) (*family, error) {
	return &family{mark: []byte(trackingVariable + "=" + trackingID), sessions: map[int]bool{}}, nil
}

func (f *family) spawn(fork func() (int, error)) (int, error) {
	pid, err := fork()
	if err != nil {
		return 0, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.sessions[pid] = true
	return pid, nil
}

// reaped forgets a session that has emptied, because its number can be given out again.
func (f *family) reaped(pid int) {
	if unix.Kill(-pid, 0) != nil {
		f.mu.Lock()
		delete(f.sessions, pid)
		f.mu.Unlock()
	}
}

// end kills what is left of the job, and waits until it is gone.
func (f *family) end() error {
	const maxPasses = 100
	const pause = 20 * time.Millisecond
	for range maxPasses {
		processes, err := unix.SysctlKinfoProcSlice("kern.proc.uid", unix.Getuid())
		if err != nil {
			return err
		}
		found := false
		for i := range processes {
			if pid := int(processes[i].Proc.P_pid); f.owns(pid) && unix.Kill(pid, unix.SIGKILL) == nil {
				found = true
			}
		}
		if !found {
			return nil
		}
		time.Sleep(pause)
	}
	return errors.New("could not end all of the job's processes")
}

func (f *family) owns(pid int) bool {
	session, _ := unix.Getsid(pid)
	arguments, _ := unix.SysctlRaw("kern.procargs2", pid)
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.sessions[session] || bytes.Contains(arguments, f.mark)
}
