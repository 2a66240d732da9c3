//go:build unix

package host

import (
	"baton/internal/cgroup"
	"baton/internal/executor"
	"baton/internal/filetree"
	"baton/internal/result"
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

// meter measures one process with its descendants.
type meter struct {
	*sandbox
	// witness is the group whose count of memory kills covers the process.
	witness     *cgroup.Group
	killsBefore int64

	mu    sync.Mutex
	timer *time.Timer
	usage result.Usage
}

func (s *sandbox) newMeter() *meter {
	m := &meter{sandbox: s, witness: cmp.Or(s.group, cgroup.Self()), usage: result.Usage{FreeDisk: 1 << 62}}
	m.killsBefore = m.witness.MemoryKills()
	return m
}

func (m *meter) watch(pid int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	pause := firstSample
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
		pause = min(2*pause, sampleInterval)
		m.timer.Reset(pause)
	})
}

func (m *meter) note(memory int64) {
	m.usage.PeakMemory = max(m.usage.PeakMemory, memory)
	if free, err := filetree.FreeSpace(m.layout.Temp); err == nil {
		m.usage.FreeDisk = min(m.usage.FreeDisk, free)
	}
}

func (m *meter) finish(exit *executor.Exit, used *unix.Rusage) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.timer.Stop()
	m.timer = nil
	// The kernel's peak is that of the largest single process, and on Linux never less than that of the one that forked it.
	var own unix.Rusage
	if _ = unix.Getrusage(unix.RUSAGE_SELF, &own); used.Maxrss <= own.Maxrss {
		used.Maxrss = 0
	}
	m.note(max(used.Maxrss*rusageUnit, m.group.MemoryInUse()))
	m.usage.CPUSeconds = time.Duration(used.Utime.Nano() + used.Stime.Nano()).Seconds()
	m.usage.MemoryLimit = m.group.MemoryLimit()
	// In a group that others share, a kill is this process's only if it ended as a killed one does.
	if m.group != nil || exit.Code == 128+int(unix.SIGKILL) {
		exit.MemoryKills = m.witness.MemoryKills() - m.killsBefore
	}
	if exit.MemoryKills > 0 {
		m.usage.PeakMemory = max(m.usage.PeakMemory, m.group.MemoryPeak())
	}
	if exit.Usage = m.usage; m.usage.FreeDisk == 1<<62 {
		exit.Usage.FreeDisk = -1
	}
}
