package web

import (
	"baton/internal/engine/result"
	"cmp"
	"time"
)

// scale returns the time that the job's steps span. It does not go by the job's own times, since the steps' are the runner's.
func (j *shownJob) scale() scale {
	var s scale
	for _, step := range j.Steps {
		if step.Started.IsZero() {
			continue
		}
		if s.from.IsZero() {
			s.from = step.Started
		}
		if end := cmp.Or(step.Ended, time.Now()); end.After(s.to) {
			s.to = end
		}
	}
	return s
}

// usage returns what all of the job's steps have used.
func (j *shownJob) usage() result.Usage {
	var all result.Usage
	for _, step := range j.Steps {
		all = all.Then(step.Usage)
	}
	return all
}

// reading is a sample of a step, with the moment from which it counts.
type reading struct {
	sample result.Sample
	step   string
	from   time.Time
}

func (r reading) memory() float64 { return float64(r.sample.Memory) }

// cores returns how many cores were busy on average.
func (r reading) cores() float64 {
	const leastSeconds = 0.25 // CPU time is too coarse to tell for a shorter while.
	return r.sample.CPUSeconds / max(r.sample.At.Sub(r.from).Seconds(), leastSeconds)
}

// readings returns the samples of all the steps. A step that was too short for samples gets one, made of its totals.
func (j *shownJob) readings() []reading {
	var all []reading
	for _, step := range j.Steps {
		samples := step.Samples
		if samples == nil && !step.Ended.IsZero() {
			samples = []result.Sample{{At: step.Ended, Memory: step.Usage.PeakMemory, CPUSeconds: step.Usage.CPUSeconds}}
		}
		from := step.Started
		for _, sample := range samples {
			all = append(all, reading{sample: sample, step: step.Name, from: from})
			from = sample.At
		}
	}
	return all
}

// mostCores returns the most cores that were busy in any reading.
func (j *shownJob) mostCores() float64 {
	most := 0.0
	for _, r := range j.readings() {
		most = max(most, r.cores())
	}
	return most
}
