package host

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// killPatience is how long a killed process may take to go, as one that frees device memory does.
const killPatience = 30 * time.Second

func processAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
}

// family is the processes of one job.
type family struct {
	reaper *reaper
	// root is the job's folder, and mark is the variable that its processes inherit.
	root string
	mark []byte
	// sessions holds the session of each step. The reaper's lock guards it.
	sessions map[int]bool
}

func newFamily(root, trackingID string) (*family, error) {
	r, err := theReaper()
	if err != nil {
		return nil, err
	}
	f := &family{reaper: r, root: root, mark: []byte(trackingVariable + "=" + trackingID), sessions: map[int]bool{}}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.families = append(r.families, f)
	return f, nil
}

// spawn calls fork, and records the new process as a step of the job before the reaper can take it for an orphan.
func (f *family) spawn(fork func() (int, error)) (int, error) {
	f.reaper.spawning.RLock()
	defer f.reaper.spawning.RUnlock()
	pid, err := fork()
	if err != nil {
		return 0, err
	}
	f.reaper.mu.Lock()
	defer f.reaper.mu.Unlock()
	f.reaper.steps[pid] = f
	f.sessions[pid] = true
	return pid, nil
}

// reaped forgets a step that has been waited for.
func (f *family) reaped(pid int) {
	f.reaper.mu.Lock()
	defer f.reaper.mu.Unlock()
	delete(f.reaper.steps, pid)
}

// end kills what is left of the job, and waits until it is gone.
func (f *family) end() error {
	f.reaper.mu.Lock()
	f.reaper.families = slices.DeleteFunc(f.reaper.families, func(other *family) bool { return other == f })
	f.reaper.mu.Unlock()
	return f.killAll()
}

// killAll kills the job's processes, and waits until they are gone.
func (f *family) killAll() error {
	if f.reaper.blind {
		endMarked(string(f.mark))
	}

	doomed := map[int]bool{}
	deadline := time.Now().Add(killPatience)
	for ; ; time.Sleep(time.Millisecond) {
		var waiting, forbidden []int
		for _, pid := range f.stopAll(doomed) {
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

// stopAll suspends what is left of the job, and returns its steps and orphans.
// If they were killed while some still ran, those could fork as fast as the others die.
func (f *family) stopAll(doomed map[int]bool) []int {
	const maxPasses = 20 // Another user's processes cannot be stopped.
	var left []int
	for range maxPasses {
		known := len(doomed)
		left = f.leftovers(doomed)
		for _, pid := range left {
			Suspended(doomed).addTree(pid)
		}
		if len(doomed) == known {
			break
		}
	}
	return left
}

// countThreads returns how many threads the job's processes have.
func (f *family) countThreads() int64 {
	var count int64
	pending := f.leftovers(nil)
	for i := 0; i < len(pending); i++ {
		threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pending[i])) // The process may have ended.
		count += int64(len(threads))
		pending = append(pending, children(pending[i], "*")...)
	}
	return count
}

// leftovers returns the job's steps that still run, and the orphans that no running job can claim.
func (f *family) leftovers(doomed map[int]bool) []int {
	var steps []int
	f.reaper.mu.Lock()
	for pid, owner := range f.reaper.steps {
		if owner == f {
			steps = append(steps, pid)
		}
	}
	f.reaper.mu.Unlock()
	orphans := f.reaper.orphans()
	f.reaper.mu.Lock()
	defer f.reaper.mu.Unlock()
	unclaimed := slices.DeleteFunc(orphans, func(pid int) bool { return !doomed[pid] && f.mayOutlive(pid) })
	return append(steps, unclaimed...)
}

// mayOutlive reports whether an orphan may outlive this job, because it may belong to another that still runs.
// An orphan's job shows in its session, its environment or its folder. An orphan that has shed all three lives
// until every job that could have started it has ended. The caller must hold the reaper's lock.
func (f *family) mayOutlive(pid int) bool {
	session, _ := unix.Getsid(pid)
	environ, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
	folder, _ := os.Readlink(fmt.Sprintf("/proc/%d/cwd", pid))
	owns := func(job *family) bool {
		return job.sessions[session] || bytes.Contains(environ, job.mark) || strings.HasPrefix(folder+"/", job.root+"/")
	}
	if owns(f) {
		return false
	}
	if slices.ContainsFunc(f.reaper.families, owns) {
		return true
	}

	if _, seen := f.reaper.suspects[pid]; !seen {
		f.reaper.suspects[pid] = slices.Clone(f.reaper.families)
	}
	return slices.ContainsFunc(f.reaper.suspects[pid], func(job *family) bool { return slices.Contains(f.reaper.families, job) })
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
