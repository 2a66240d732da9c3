//go:build unix

package host

import (
	"baton/internal/base/filetree"
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"baton/internal/sandbox/cgroup"
	"cmp"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Sampling starts often, for short steps, and slows down.
const (
	firstSample    = 20 * time.Millisecond
	sampleInterval = 500 * time.Millisecond
)

// unmeasured is a meter's free disk until there is a measurement. Any measurement is lower.
const unmeasured = 1 << 62

// meter measures one process with its descendants.
type meter struct {
	// group is the job's own cgroup, or nil.
	group *cgroup.Group
	// diskDir is the folder in which free disk is measured.
	diskDir string
	// witness is the group whose count of memory kills covers the process.
	witness     *cgroup.Group
	killsBefore int64

	mu sync.Mutex
	// timer takes the next sample. It is nil once the process has ended.
	timer  *time.Timer
	usage  result.Usage
	series series
}

func (s *hostSandbox) newMeter() *meter {
	m := &meter{diskDir: s.layout.Temp, usage: result.Usage{FreeDisk: unmeasured}}
	if s.group.AccountsMemory() {
		m.group = s.group
	}
	m.witness = cmp.Or(m.group, cgroup.Self())
	m.killsBefore = m.witness.MemoryKills()
	return m
}

// watch samples a process until finish is called.
func (m *meter) watch(pid int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	pause := firstSample
	m.series = series{last: time.Now(), period: time.Second}
	m.timer = time.AfterFunc(pause, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.timer == nil {
			return
		}
		inUse := m.group.MemoryInUse()
		if inUse == 0 {
			inUse = residentUnder(pid)
		}
		m.note(inUse)
		m.series.note(time.Now(), inUse, func() float64 { return cpuUnder(pid) })
		pause = min(2*pause, sampleInterval)
		m.timer.Reset(pause)
	})
}

// note records the memory in use and the free disk, if they are the worst so far.
func (m *meter) note(memory int64) {
	m.usage.PeakMemory = max(m.usage.PeakMemory, memory)
	if free, err := filetree.FreeSpace(m.diskDir); err == nil {
		m.usage.FreeDisk = min(m.usage.FreeDisk, free)
	}
}

// finish stops sampling, and adds the usage to the process's exit. Used is the kernel's own account of the process.
func (m *meter) finish(exit *sandbox.Exit, used *unix.Rusage) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.timer.Stop()
	m.timer = nil
	// The kernel's peak is that of the largest single process, and on Linux never less than that of the one that forked it.
	var own unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &own)
	if used.Maxrss <= own.Maxrss {
		used.Maxrss = 0
	}
	m.note(max(used.Maxrss*rusageUnit, m.group.MemoryInUse()))
	m.usage.CPUSeconds = time.Duration(used.Utime.Nano() + used.Stime.Nano()).Seconds()
	if m.series.samples != nil {
		m.series.add(time.Now(), m.usage.CPUSeconds)
		exit.Samples = m.series.samples
	}
	m.usage.MemoryLimit = m.group.MemoryLimit()
	// In a group that others share, a kill is this process's only if it ended as a killed one does.
	if m.group != nil || exit.Code == signalledBase+int(unix.SIGKILL) {
		exit.MemoryKills = m.witness.MemoryKills() - m.killsBefore
	}
	if exit.MemoryKills > 0 {
		m.usage.PeakMemory = max(m.usage.PeakMemory, m.group.MemoryPeak())
	}
	exit.Usage = m.usage
	if m.usage.FreeDisk == unmeasured {
		exit.Usage.FreeDisk = -1
	}
}
