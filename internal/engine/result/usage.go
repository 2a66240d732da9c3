package result

import (
	"cmp"
	"time"
)

// Usage is what a step's processes used. Sizes are in bytes, and what could not be measured is zero.
type Usage struct {
	PeakMemory  int64 `json:"peak_memory"`
	MemoryLimit int64 `json:"memory_limit,omitempty"`
	// FreeDisk is the least space that was seen free under the workspace.
	FreeDisk   int64   `json:"free_disk"`
	CPUSeconds float64 `json:"cpu_seconds"`
}

// Then returns the usage of u followed by next.
func (u Usage) Then(next Usage) Usage {
	if u == (Usage{}) || next == (Usage{}) {
		return cmp.Or(u, next)
	}
	return Usage{
		PeakMemory:  max(u.PeakMemory, next.PeakMemory),
		MemoryLimit: max(u.MemoryLimit, next.MemoryLimit),
		FreeDisk:    min(u.FreeDisk, next.FreeDisk),
		CPUSeconds:  u.CPUSeconds + next.CPUSeconds,
	}
}

// Sample is what a step used since the sample before, or since its start.
type Sample struct {
	At time.Time `json:"at"`
	// Memory is the most that the step held in that time, in bytes.
	Memory     int64   `json:"memory"`
	CPUSeconds float64 `json:"cpu_seconds"`
}

// MaxSamples bounds the samples of one step.
const MaxSamples = 48

// Thin merges neighbouring samples until there are no more than MaxSamples. It loses no peak and no CPU time.
func Thin(samples []Sample) []Sample {
	if len(samples) <= MaxSamples {
		return samples
	}
	var merged []Sample
	for i, s := range samples {
		if i%2 == 0 {
			merged = append(merged, s)
			continue
		}
		pair := &merged[i/2]
		pair.At = s.At
		pair.Memory = max(pair.Memory, s.Memory)
		pair.CPUSeconds += s.CPUSeconds
	}
	return Thin(merged)
}
