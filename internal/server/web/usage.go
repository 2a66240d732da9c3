package web

import (
	"baton/internal/engine/result"
	"cmp"
	"slices"
	"time"
)

// scale goes by the steps, whose times are the runner's.
func (j *shownJob) scale() (s scale) {
	for _, step := range j.Steps {
		if !step.Started.IsZero() {
			s.from = cmp.Or(s.from, step.Started)
			s.to = slices.MaxFunc([]time.Time{s.to, cmp.Or(step.Ended, time.Now())}, time.Time.Compare)
		}
	}
	return s
}

func (j *shownJob) usage() (all result.Usage) {
	for _, step := range j.Steps {
		all = all.Then(step.Usage)
	}
	return all
}

// reading is a sample with the moment from which it counts.
type reading struct {
	result.Sample
	step string
	from time.Time
}

// cores is how many were busy on average. CPU time is too coarse to tell for a very short while.
func (r reading) cores() float64 { return r.CPUSeconds / max(r.At.Sub(r.from).Seconds(), 0.25) }

// readings has one for each step that was too short for samples.
func (j *shownJob) readings() (all []reading) {
	for _, step := range j.Steps {
		samples := step.Samples
		from := step.Started
		if samples == nil && !step.Ended.IsZero() {
			samples = []result.Sample{{At: step.Ended, Memory: step.Usage.PeakMemory, CPUSeconds: step.Usage.CPUSeconds}}
		}
		for _, sample := range samples {
			all = append(all, reading{sample, step.Name, from})
			from = sample.At
		}
	}
	return all
}

func (j *shownJob) busiest() (most float64) {
	for _, r := range j.readings() {
		most = max(most, r.cores())
	}
	return most
}
