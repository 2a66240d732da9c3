//go:build unix

package host

import (
	"baton/internal/base/filetree"
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"baton/internal/sandbox/cgroup"
	"cmp"
	"math"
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
	*hostSandbox
	// witness is the group whose count of memory kills covers the process.
	witness     *cgroup.Group
	killsBefore int64

	mu     sync.Mutex
	timer  *time.Timer
	usage  result.Usage
	series series
}

func (s *hostSandbox) newMeter() *meter {
	m := &meter{hostSandbox: s, witness: cmp.Or(s.group, cgroup.Self()), usage: result.Usage{FreeDisk: 1 << 62}}
	m.killsBefore = m.witness.MemoryKills()
	return m
}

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

func (m *meter) note(memory int64) {
	m.usage.PeakMemory = max(m.usage.PeakMemory, memory)
	if free, err := filetree.FreeSpace(m.layout.Temp); err == nil {
		m.usage.FreeDisk = min(m.usage.FreeDisk, free)
	}
}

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
	if m.group != nil || exit.Code == 128+int(unix.SIGKILL) {
		exit.MemoryKills = m.witness.MemoryKills() - m.killsBefore
	}
	if exit.MemoryKills > 0 {
		m.usage.PeakMemory = max(m.usage.PeakMemory, m.group.MemoryPeak())
	}
	exit.Usage = m.usage
	if m.usage.FreeDisk == 1<<62 {
		exit.Usage.FreeDisk = -1
	}
}

// series keeps a process's samples. Their period doubles whenever there are too many.
type series struct {
	samples []result.Sample
	period  time.Duration
	// last is when the last was taken, and cpu the seconds used by then. peak is the most memory since, and current the latest.
	last          time.Time
	cpu           float64
	peak, current int64
}

func (s *series) note(now time.Time, memory int64, cpu func() float64) {
	s.peak = max(s.peak, memory)
	s.current = memory
	if now.Sub(s.last) >= s.period {
		s.add(now, cpu())
	}
}

func (s *series) add(now time.Time, cpu float64) {
	s.samples = append(s.samples, result.Sample{
		At:         now.UTC().Truncate(time.Millisecond),
		Memory:     max(s.peak, s.current),
		CPUSeconds: math.Round(max(cpu-s.cpu, 0)*100) / 100,
	})
	s.last = now
	s.cpu = max(s.cpu, cpu)
	s.peak = 0
	if len(s.samples) > result.MaxSamples {
		s.samples = result.Thin(s.samples)
		s.period = 2 * s.period
	}
}
