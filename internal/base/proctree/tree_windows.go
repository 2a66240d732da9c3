package proctree

import (
	"os/exec"
	"runtime"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/windows"
)

// tree is a Job Object, whose processes Windows ends when it is closed, and so also at this process's death.
type tree struct {
	job       windows.Handle
	cancelled atomic.Bool
}

func start(cmd *exec.Cmd) (*tree, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	t := &tree{job: job}
	t.setFlags(windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE)
	cmd.Cancel = func() error {
		t.cancelled.Store(true)
		return cmd.Process.Kill()
	}
	if err := cmd.Start(); err != nil {
		t.end()
		return nil, err
	}
	// This fails if the program has ended already.
	_ = cmd.Process.WithHandle(func(process uintptr) { _ = windows.AssignProcessToJobObject(job, windows.Handle(process)) })
	return t, nil
}

func (t *tree) setFlags(flags uint32) {
	limits := new(windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION)
	limits.BasicLimitInformation.LimitFlags = flags
	var pin runtime.Pinner
	pin.Pin(limits)
	defer pin.Unpin()
	address := uintptr(unsafe.Pointer(limits))
	size := uint32(unsafe.Sizeof(*limits))
	// Without the flags, the program still runs.
	_, _ = windows.SetInformationJobObject(t.job, windows.JobObjectExtendedLimitInformation, address, size)
}

// release closes the Job Object, and leaves its processes.
func (t *tree) release() {
	t.setFlags(0)
	t.end()
}

func (t *tree) end() { _ = windows.CloseHandle(t.job) }
