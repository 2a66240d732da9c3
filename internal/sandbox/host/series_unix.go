//go:build unix

package host

import (
	"baton/internal/engine/result"
	"math"
	"time"
)

// series keeps a process's samples. Their period doubles whenever there are too many.
type series struct {
	samples []result.Sample
	period  time.Duration
	// last is when the last sample was taken, and cpu is the seconds that had been used by then.
	last time.Time
	cpu  float64
	// peak is the most memory that was seen since then, and current is the latest.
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
		s.period *= 2
	}
}
