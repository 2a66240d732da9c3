package result

import "slices"

// FailedStep returns the number of the step at fault, or 0.
// The names of steps need not be unique, so it passes over the steps that did not fail the job.
func (j Job) FailedStep() int {
	if j.Fault == nil {
		return 0
	}
	for _, step := range j.Steps {
		if step.Name == j.Fault.Step && (step.Conclusion == Failure || step.Conclusion == Cancelled) {
			return step.Number
		}
	}
	return 0
}

// Tolerates reports whether an annotation is an error of a step whose failure continue-on-error tolerated.
func (j Job) Tolerates(a Annotation) bool {
	if a.Severity != Error {
		return false
	}
	// An older runner does not mark the annotation itself.
	return a.Tolerated || slices.ContainsFunc(j.Steps, func(step Step) bool {
		return step.Number == a.Step && step.Outcome == Failure && step.Conclusion == Success
	})
}

// Reasons returns the errors with which the step at fault said why it failed.
func (j Job) Reasons() []Annotation {
	var reasons []Annotation
	step := j.FailedStep()
	for _, a := range j.Annotations {
		if step > 0 && a.Step == step && a.Severity == Error && !a.Tolerated {
			reasons = append(reasons, a)
		}
	}
	return reasons
}

// Weighed returns the job's annotations for a list that does not show their steps.
// If the job has a fault, a tolerated error is only a warning there, so that nobody takes it for the reason.
func (j Job) Weighed() []Annotation {
	weighed := slices.Clone(j.Annotations)
	for i, a := range weighed {
		if j.Fault != nil && j.Tolerates(a) {
			weighed[i].Severity = Warning
		}
	}
	return weighed
}
