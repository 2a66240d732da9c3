package host

import (
	"bytes"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// killPatience is how long a killed process may take to go, as one that frees device memory does.
const killPatience = 30 * time.Second

func pipe(fds *[2]int) error { return unix.Pipe2(fds[:], unix.O_CLOEXEC) }

// widen is only an optimisation, and fails for a user who has many large pipes.
func widen(pipe, size int) { _, _ = unix.FcntlInt(uintptr(pipe), unix.F_SETPIPE_SZ, size) }

func processAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
}

// reaper adopts the orphans of every job, so that neither setsid nor a double
// fork takes a process out of sight. Being a subreaper is a property of the whole
// process, so there is one.
type reaper struct {
	session int
	// blind is set where the kernel has no subreapers, as qemu-user has none. Only their environment then shows orphans.
	blind bool
	// spawning is held for reading from a fork until its pid is in steps.
	spawning sync.RWMutex

	mu       sync.Mutex
	steps    map[int]*family
	families []*family
	// suspects holds, for an orphan that shows no sign of its job, the jobs that it may belong to.
	suspects map[int][]*family
}

var theReaper = sync.OnceValues(func() (*reaper, error) {
	blind := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != nil
	session, err := unix.Getsid(0)
	r := &reaper{session: session, blind: blind, steps: map[int]*family{}, suspects: map[int][]*family{}}
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, unix.SIGCHLD)
	go func() { // lives as long as the process is a subreaper
		for range exits {
			r.orphans() // an unreaped orphan would look alive to `kill -0`
			time.Sleep(5 * time.Millisecond)
		}
	}()
	return r, err
})

// orphans reaps the adopted processes that have ended, and returns the others.
func (r *reaper) orphans() []int {
	// Orphans go to the main thread. Baton's own helpers stay in its session.
	adopted := slices.DeleteFunc(children(os.Getpid(), strconv.Itoa(os.Getpid())), func(child int) bool {
		session, err := unix.Getsid(child)
		return err != nil || session == r.session || r.isStep(child)
	})
	if len(adopted) == 0 {
		return nil
	}
	r.spawning.Lock()
	defer r.spawning.Unlock()
	return slices.DeleteFunc(adopted, func(child int) bool {
		if r.isStep(child) {
			return true
		}
		ended, _ := unix.Wait4(child, nil, unix.WNOHANG, nil)
		if ended != 0 {
			r.mu.Lock()
			delete(r.suspects, child)
			r.mu.Unlock()
		}
		return ended != 0
	})
}

func (r *reaper) isStep(pid int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.steps[pid] != nil
}

// family is the processes of one job.
type family struct {
	*reaper
	root     string
	mark     []byte
	sessions map[int]bool
}

func newFamily(root, trackingID string) (*family, error) {
	r, err := theReaper()
	if err != nil {
		return nil, err
	}
	f := &family{r, root, []byte(trackingVariable + "=" + trackingID), map[int]bool{}}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.families = append(r.families, f)
	return f, nil
}

func (f *family) spawn(fork func() (int, error)) (int, error) {
	f.spawning.RLock()
	defer f.spawning.RUnlock()
	pid, err := fork()
	if err == nil {
		f.mu.Lock()
		f.steps[pid] = f
		f.sessions[pid] = true
		f.mu.Unlock()
	}
	return pid, err
}

func (f *family) reaped(pid int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.steps, pid)
}

// end kills what is left of the job, and waits until it is gone.
func (f *family) end() error {
	f.mu.Lock()
	f.families = slices.DeleteFunc(f.families, func(other *family) bool { return other == f })
	f.mu.Unlock()
	if f.blind {
		endMarked(string(f.mark))
	}
	doomed := map[int]bool{}
	for deadline := time.Now().Add(killPatience); ; time.Sleep(time.Millisecond) {
		var waiting, forbidden []int
		for _, pid := range f.leftovers(doomed) {
			if killTree(pid, doomed) {
				waiting = append(waiting, pid)
			} else {
				forbidden = append(forbidden, pid)
			}
		}
		if len(waiting) == 0 || time.Now().After(deadline) {
			if left := slices.Concat(waiting, forbidden); len(left) > 0 {
				return fmt.Errorf("could not end the processes %v", left)
			}
			return nil
		}
	}
}

// leftovers returns the job's steps that still run, and the orphans that no running job can claim.
func (f *family) leftovers(doomed map[int]bool) []int {
	var steps []int
	f.mu.Lock()
	for pid, owner := range f.steps {
		if owner == f {
			steps = append(steps, pid)
		}
	}
	f.mu.Unlock()
	orphans := f.orphans()
	f.mu.Lock()
	defer f.mu.Unlock()
	return append(steps, slices.DeleteFunc(orphans, func(pid int) bool { return !doomed[pid] && f.spares(pid) })...)
}

// spares tells an orphan's job by its session, its environment or its folder. One
// that has shed all three lives until every job that could have started it has ended.
func (f *family) spares(pid int) bool {
	session, _ := unix.Getsid(pid)
	environ, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
	folder, _ := os.Readlink(fmt.Sprintf("/proc/%d/cwd", pid))
	owns := func(job *family) bool {
		return job.sessions[session] || bytes.Contains(environ, job.mark) || strings.HasPrefix(folder+"/", job.root+"/")
	}
	if owns(f) || slices.ContainsFunc(f.families, owns) {
		return !owns(f)
	}
	if _, seen := f.suspects[pid]; !seen {
		f.suspects[pid] = slices.Clone(f.families)
	}
	return slices.ContainsFunc(f.suspects[pid], func(job *family) bool { return slices.Contains(f.families, job) })
}

// killTree notes a process's descendants before it kills them, since they are about
// to become orphans. It reports false if the process belongs to another user.
func killTree(pid int, doomed map[int]bool) bool {
	doomed[pid] = true
	offspring := children(pid, "*")
	err := unix.Kill(pid, unix.SIGKILL)
	for _, child := range offspring {
		killTree(child, doomed)
	}
	return !os.IsPermission(err)
}
