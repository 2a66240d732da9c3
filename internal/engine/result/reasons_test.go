package result

import (
	"slices"
	"testing"
)

func TestAToleratedErrorIsNoReasonEvenUnderTheSameName(t *testing.T) {
	job := Job{
		Fault: &Fault{Step: "Check"},
		Steps: []Step{
			{Number: 1, Name: "Check", Outcome: Failure, Conclusion: Success},
			{Number: 2, Name: "Check", Outcome: Failure, Conclusion: Failure},
		},
		Annotations: []Annotation{
			{Severity: Error, Step: 1, Message: "of an older runner"},
			{Severity: Error, Step: 2, Message: "within an action", Tolerated: true},
			{Severity: Error, Step: 2, Message: "real"},
		},
	}
	if got := job.Reasons(); !slices.Equal(got, job.Annotations[2:]) {
		t.Errorf("the reasons are %v", got)
	}
	if got := job.Weighed(); got[0].Severity != Warning || got[1].Severity != Warning || got[2].Severity != Error {
		t.Errorf("in a failed job they are weighed as %v", got)
	}
	job.Fault = nil
	if got := job.Weighed(); got[0].Severity != Error {
		t.Errorf("in a job that passed they are weighed as %v", got)
	}
}
