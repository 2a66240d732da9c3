package scheduler

import (
	"baton/internal/base/clip"
	"baton/internal/engine/result"
)

// What a server keeps of the result of one try. A runner's own limits are lower, except on names and messages,
// which a workflow can compute. The rest is dropped, since refusing it would lose the job's conclusion.
const (
	maxSteps = 5000
	// maxEntries bounds the annotations, the notices, and each list of the fault.
	maxEntries  = 100
	maxSubjects = 500
	// maxLabel and maxText are in bytes. An annotation's 4,096 characters fit in maxText.
	maxLabel   = 1 << 10
	maxText    = 16 << 10
	maxSummary = 4 << 20
)

// bounded cuts a result down to what a server keeps.
func bounded(outcome result.Job) result.Job {
	outcome.Fault = outcome.Fault.Clipped(maxEntries, maxText)
	if outcome.Fault != nil {
		outcome.Fault.Step = clip.Text(outcome.Fault.Step, maxLabel) // It must stay the name of its step.
	}
	outcome.Waiting = clip.Text(outcome.Waiting, maxText)
	outcome.EnvironmentURL = clip.Text(outcome.EnvironmentURL, maxText)
	outcome.Subjects = result.First(outcome.Subjects, maxSubjects)
	outcome.Notices = clipEach(outcome.Notices, maxText)
	outcome.OldNodeActions = clipEach(outcome.OldNodeActions, maxLabel)

	outcome.Steps = result.First(outcome.Steps, maxSteps)
	for i := range outcome.Steps {
		step := &outcome.Steps[i]
		step.Name = clip.Text(step.Name, maxLabel)
		step.Summary = clip.Text(step.Summary, maxSummary)
		step.Samples = result.Thin(step.Samples)
	}
	outcome.Annotations = result.First(outcome.Annotations, maxEntries)
	for i := range outcome.Annotations {
		a := &outcome.Annotations[i]
		a.Message = clip.Text(a.Message, maxText)
		a.Title = clip.Text(a.Title, maxLabel)
		a.File = clip.Text(a.File, maxLabel)
	}
	return outcome
}

func clipEach(texts []string, size int) []string {
	texts = result.First(texts, maxEntries)
	for i, text := range texts {
		texts[i] = clip.Text(text, size)
	}
	return texts
}
