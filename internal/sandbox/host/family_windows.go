package host

import (
	"baton/internal/sandbox"
	"errors"
	"runtime"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// What x/sys/windows lacks of the system's headers.
const (
	memoryLimitMessage = 10        // JOB_OBJECT_MSG_JOB_MEMORY_LIMIT
	utf8CodePage       = 65001     // CP_UTF8
	cpuHardCap         = 0x1 | 0x4 // JOB_OBJECT_CPU_RATE_CONTROL_ENABLE and _HARD_CAP
)

type cpuRateControl struct{ flags, rate uint32 }

type completionPort struct {
	_    uintptr // a key
	port windows.Handle
}

// accounting counts in units of 100 ns.
type accounting struct {
	user, kernel int64
	_            [2]int64
	_            [2]uint32
	active, _    uint32
}

// jobObject is a set of processes, with all that they start.
type jobObject windows.Handle

// pinned is for a value whose address the library takes as a number.
func pinned[T any](value *T) *runtime.Pinner {
	var pin runtime.Pinner
	pin.Pin(value)
	return &pin
}

func setOn[T any](job jobObject, class uint32, value *T) error {
	defer pinned(value).Unpin()
	_, err := windows.SetInformationJobObject(windows.Handle(job), class, uintptr(unsafe.Pointer(value)), uint32(unsafe.Sizeof(*value)))
	return err
}

// readOf gives zeroes for what cannot be read.
func readOf[T any](job jobObject, class int32) *T {
	value := new(T)
	defer pinned(value).Unpin()
	_ = windows.QueryInformationJobObject(windows.Handle(job), class, uintptr(unsafe.Pointer(value)), uint32(unsafe.Sizeof(*value)), nil)
	return value
}

// family is the processes of one job. Windows ends them when its Job Object closes, and so also when Baton dies.
type family struct {
	job    jobObject
	memory int64
	// port, under a memory limit, gets a message for each allocation that is refused.
	port windows.Handle

	mu       sync.Mutex
	steps    []jobObject
	refusals int64
	ended    bool
}

func newFamily(_, _ string) (*family, error) {
	// cmd reads scripts, and programs write, in the console's code page. GitHub's runner sets it too. There may be no console.
	_ = windows.SetConsoleCP(utf8CodePage)
	_ = windows.SetConsoleOutputCP(utf8CodePage)
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	f := &family{job: jobObject(job)}
	if err := f.limitMemory(0); err != nil {
		return nil, errors.Join(err, f.end())
	}
	return f, nil
}

func (f *family) limitMemory(bytes int64) error {
	// A crash must not wait for someone to close its dialog.
	limits := &windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION{JobMemoryLimit: uintptr(bytes)}
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | windows.JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION
	f.memory = bytes
	if bytes > 0 {
		limits.BasicLimitInformation.LimitFlags |= windows.JOB_OBJECT_LIMIT_JOB_MEMORY
	}
	return setOn(f.job, windows.JobObjectExtendedLimitInformation, limits)
}

func (s *hostSandbox) confine(_ string, limits sandbox.Resources) (err error) {
	f := s.family
	if limits.Memory > 0 {
		f.port, err = windows.CreateIoCompletionPort(windows.InvalidHandle, 0, 0, 1)
		if err == nil {
			err = errors.Join(f.limitMemory(limits.Memory), setOn(f.job, windows.JobObjectAssociateCompletionPortInformation, &completionPort{port: f.port}))
		}
	}
	if share := limits.CPUs / float64(runtime.NumCPU()); share > 0 && share < 1 {
		err = errors.Join(err, setOn(f.job, windows.JobObjectCpuRateControlInformation, &cpuRateControl{cpuHardCap, max(uint32(share*10_000), 1)}))
	}
	return err
}

// countRefusals empties the port, which also gets a message for every process.
func (f *family) countRefusals() int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	var message uint32
	var key, process uintptr // the last is an id, in place of a pointer
	for f.port != 0 && !f.ended && windows.GetQueuedCompletionStatus(f.port, &message, &key, (**windows.Overlapped)(unsafe.Pointer(&process)), 0) == nil {
		if message == memoryLimitMessage {
			f.refusals++
		}
	}
	return f.refusals
}

// admit takes a process that has yet to run, and returns a Job Object for it and its descendants alone.
func (f *family) admit(process windows.Handle) (jobObject, error) {
	step, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return 0, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.steps = append(f.steps, jobObject(step))
	return jobObject(step), errors.Join(windows.AssignProcessToJobObject(windows.Handle(f.job), process), windows.AssignProcessToJobObject(step, process))
}

// whileOpen keeps a handle from being used once its number may be another's.
func (f *family) whileOpen(use func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.ended {
		use()
	}
}

func (f *family) end() (err error) {
	f.whileOpen(func() {
		f.ended = true
		err = windows.TerminateJobObject(windows.Handle(f.job), killedCode)
		// They take a moment to go, and until then their files cannot be removed.
		for deadline := time.Now().Add(5 * time.Second); readOf[accounting](f.job, windows.JobObjectBasicAccountingInformation).active > 0 && time.Now().Before(deadline); {
			time.Sleep(5 * time.Millisecond)
		}
		for _, job := range append(f.steps, f.job) {
			err = errors.Join(err, windows.CloseHandle(windows.Handle(job)))
		}
		if f.port != 0 {
			err = errors.Join(err, windows.CloseHandle(f.port))
		}
	})
	return err
}
