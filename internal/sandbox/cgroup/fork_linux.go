package cgroup

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
)

// ErrMustAdd is Fork's answer when it cannot start a process in the group. The caller must start it, and then call Add.
var ErrMustAdd = errors.New("a process cannot be born into this group")

// Fork starts a process within a group that limits only processes, as that of most jobs does.
// That saves the milliseconds for which Add waits on a lock of the whole machine.
func (g *Group) Fork(program string, argv []string, attributes *syscall.ProcAttr) (int, error) {
	switch {
	case g.AccountsMemory():
		return 0, ErrMustAdd
	case g.v2:
		return g.cloneInto(program, argv, *attributes)
	}
	return g.forkFromWithin(program, argv, attributes)
}

// cloneInto needs Linux 5.7, and clone3, which some filters of system calls forbid.
func (g *Group) cloneInto(program string, argv []string, attributes syscall.ProcAttr) (int, error) {
	folder, err := os.Open(g.pids)
	if err != nil {
		return 0, ErrMustAdd
	}
	defer folder.Close()
	system := *attributes.Sys
	system.UseCgroupFD = true
	system.CgroupFD = int(folder.Fd())
	attributes.Sys = &system
	pid, err := syscall.ForkExec(program, argv, &attributes)
	if err != nil {
		return 0, ErrMustAdd // If the program is at fault, the other way fails too, and says why.
	}
	return pid, nil
}

// forkFromWithin has one thread enter the group, fork and leave again. Version 1 lets a thread move alone.
func (g *Group) forkFromWithin(program string, argv []string, attributes *syscall.ProcAttr) (int, error) {
	const thisThread = 0
	home := filepath.Dir(g.pids)
	if g.pool() != "" {
		home = filepath.Dir(g.pool())
	}
	// The way back is tried first, since a thread that stayed would keep the group from being removed.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if write(home, "tasks", thisThread) != nil || write(g.pids, "tasks", thisThread) != nil {
		return 0, ErrMustAdd
	}
	pid, err := syscall.ForkExec(program, argv, attributes)
	if leaveErr := write(home, "tasks", thisThread); leaveErr != nil && err == nil {
		kill(pid)
		return 0, leaveErr
	}
	if errors.Is(err, syscall.EAGAIN) { // Other jobs may have filled the pool for a moment, which does not stop Add.
		return 0, ErrMustAdd
	}
	return pid, err
}
