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

// These values of the system's headers are missing from x/sys/windows.
const (
	processLimitMessage = 3         // JOB_OBJECT_MSG_ACTIVE_PROCESS_LIMIT
	memoryLimitMessage  = 10        // JOB_OBJECT_MSG_JOB_MEMORY_LIMIT
	utf8CodePage        = 65001     // CP_UTF8
	cpuHardCap          = 0x1 | 0x4 // JOB_OBJECT_CPU_RATE_CONTROL_ENABLE and _HARD_CAP
)

// wholeMachineRate is the CPU rate that stands for all of the machine's processors.
const wholeMachineRate = 10_000

// cpuRateControl is JOBOBJECT_CPU_RATE_CONTROL_INFORMATION.
type cpuRateControl struct{ flags, rate uint32 }

// completionPort is JOBOBJECT_ASSOCIATE_COMPLETION_PORT.
type completionPort struct {
	_    uintptr // This is the completion key.
	port windows.Handle
}

// ticksPerSecond converts the times of an accounting, which are in units of 100 ns.
const ticksPerSecond = 1e7

// accounting is JOBOBJECT_BASIC_ACCOUNTING_INFORMATION.
type accounting struct {
	user, kernel int64
	_            [2]int64
	_            [2]uint32
	active, _    uint32
}

// jobObject is a set of processes, with all that they start.
type jobObject windows.Handle

// pinned keeps a value from moving while the library has its address as a number.
func pinned[T any](value *T) *runtime.Pinner {
	var pin runtime.Pinner
	pin.Pin(value)
	return &pin
}

// setOn sets one class of a Job Object's information.
func setOn[T any](job jobObject, class uint32, value *T) error {
	defer pinned(value).Unpin()
	size := uint32(unsafe.Sizeof(*value))
	_, err := windows.SetInformationJobObject(windows.Handle(job), class, uintptr(unsafe.Pointer(value)), size)
	return err
}

// readOf reads one class of a Job Object's information. It returns zeroes for what cannot be read.
func readOf[T any](job jobObject, class int32) *T {
	value := new(T)
	defer pinned(value).Unpin()
	size := uint32(unsafe.Sizeof(*value))
	_ = windows.QueryInformationJobObject(windows.Handle(job), class, uintptr(unsafe.Pointer(value)), size, nil)
	return value
}

func (j jobObject) accounting() *accounting {
	return readOf[accounting](j, windows.JobObjectBasicAccountingInformation)
}

func (j jobObject) peakMemory() int64 {
	limits := readOf[windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION](j, windows.JobObjectExtendedLimitInformation)
	return int64(limits.PeakJobMemoryUsed)
}

// family is the processes of one job. Windows ends them when its Job Object closes, and so also when Baton dies.
type family struct {
	job jobObject
	// memory and processes are its limits.
	memory, processes int64
	// port, under such a limit, gets a message for each allocation or process that is refused.
	port windows.Handle

	mu       sync.Mutex
	steps    []jobObject
	refusals refusals
	ended    bool
}

// refusals counts what Windows has refused a job at its limits.
type refusals struct{ memory, processes int64 }

func newFamily(_, _ string) (*family, error) {
	// cmd reads scripts, and programs write, in the console's code page. GitHub's runner sets it too. There may be no console.
	_ = windows.SetConsoleCP(utf8CodePage)
	_ = windows.SetConsoleOutputCP(utf8CodePage)
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	f := &family{job: jobObject(job)}
	if err := f.limit(0, 0); err != nil {
		return nil, errors.Join(err, f.end())
	}
	return f, nil
}

func (f *family) limit(bytes, processes int64) error {
	// A crash must not wait for someone to close its dialog.
	limits := &windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION{JobMemoryLimit: uintptr(bytes)}
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE |
		windows.JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION
	f.memory = bytes
	if bytes > 0 {
		limits.BasicLimitInformation.LimitFlags |= windows.JOB_OBJECT_LIMIT_JOB_MEMORY
	}
	f.processes = processes
	if processes > 0 {
		limits.BasicLimitInformation.LimitFlags |= windows.JOB_OBJECT_LIMIT_ACTIVE_PROCESS
		limits.BasicLimitInformation.ActiveProcessLimit = uint32(processes)
	}
	return setOn(f.job, windows.JobObjectExtendedLimitInformation, limits)
}

// confine sets the limits on the job's Job Object. It sets each even if the other fails.
func (s *hostSandbox) confine(_ string, limits sandbox.Resources) error {
	err := errors.Join(s.family.confineCounts(limits.Memory, limits.Processes.Job), s.family.confineCPUs(limits.CPUs))
	if limits.Memory <= 0 && limits.CPUs <= 0 {
		return nil // The job asked for no limit, so it gets no notice.
	}
	return err
}

// confineCounts limits memory and processes, and opens the port that tells when a limit is reached.
func (f *family) confineCounts(bytes, processes int64) error {
	if bytes <= 0 && processes <= 0 {
		return nil
	}
	port, err := windows.CreateIoCompletionPort(windows.InvalidHandle, 0, 0, 1)
	if err != nil {
		return err
	}
	f.port = port
	if err := f.limit(bytes, processes); err != nil {
		return err
	}
	return setOn(f.job, windows.JobObjectAssociateCompletionPortInformation, &completionPort{port: port})
}

func (f *family) confineCPUs(cpus float64) error {
	share := cpus / float64(runtime.NumCPU())
	if share <= 0 || share >= 1 {
		return nil
	}
	control := &cpuRateControl{flags: cpuHardCap, rate: max(uint32(share*wholeMachineRate), 1)}
	return setOn(f.job, windows.JobObjectCpuRateControlInformation, control)
}

// countRefusals returns how many allocations and processes have been refused so far.
// It empties the port, which also gets a message for every process.
func (f *family) countRefusals() refusals {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.port == 0 || f.ended {
		return f.refusals
	}
	var message uint32
	var key, processID uintptr
	// A Job Object's message has a process id in the place of this pointer.
	overlapped := (**windows.Overlapped)(unsafe.Pointer(&processID))
	for windows.GetQueuedCompletionStatus(f.port, &message, &key, overlapped, 0) == nil {
		switch message {
		case memoryLimitMessage:
			f.refusals.memory++
		case processLimitMessage:
			f.refusals.processes++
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
	if err := windows.AssignProcessToJobObject(windows.Handle(f.job), process); err != nil {
		return 0, err
	}
	if err := windows.AssignProcessToJobObject(step, process); err != nil {
		return 0, err
	}
	return jobObject(step), nil
}

// whileOpen calls use unless the job has ended. The number of a closed handle may have gone to another object.
func (f *family) whileOpen(use func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.ended {
		use()
	}
}

// end kills what is left of the job, and closes its handles.
func (f *family) end() error {
	const patience = 5 * time.Second
	const pollInterval = 5 * time.Millisecond
	var err error
	f.whileOpen(func() {
		f.ended = true
		err = windows.TerminateJobObject(windows.Handle(f.job), killedCode)
		// The processes take a moment to go, and until then their files cannot be removed.
		deadline := time.Now().Add(patience)
		for f.job.accounting().active > 0 && time.Now().Before(deadline) {
			time.Sleep(pollInterval)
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
