package diagnose

import (
	"baton/internal/base/pattern"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"cmp"
	"slices"
)

// Explain finds the causes of jobs that Baton did not run.
func Explain(records []*Record, own []Signature) report.Explanation {
	families := map[string][]*Record{}
	for _, r := range records {
		for _, f := range r.failures {
			f.settle(own)
		}
		stem := stemOf(r.Name)
		families[stem] = append(families[stem], r)
	}

	var explanation report.Explanation
	var jobs []report.Job
	for _, r := range records {
		job := r.judge(families[stemOf(r.Name)])
		jobs = append(jobs, job)
		explanation.Errors += r.errors
		if job.Conclusion != "" || job.Notices != nil || job.OldNodeActions != nil {
			explanation.Recognised = true
		}
	}
	explanation.Findings = Findings(jobs)
	explanation.Notices = Notices(jobs)
	return explanation
}

// judge describes a job as if Baton had run it. Its family is all the legs of its matrix, itself included.
func (r *Record) judge(family []*Record) report.Job {
	job := report.Job{ID: stemOf(r.Name), Name: r.Name, Matrix: matrixOf(r.Name), Log: r.Log}
	job.Conclusion = r.Conclusion
	var culprit *failure
	if r.Conclusion != result.Success && r.Conclusion != result.Skipped {
		culprit = r.culprit(family)
		job.Fault = r.fault(culprit, family)
	}

	if fault := job.Fault; fault != nil {
		fault.Step = cmp.Or(r.FailedStep, fault.Step)
		if fault.Cause == result.CauseCancelled {
			job.Conclusion = result.Cancelled
			return job // Whatever else went wrong followed from the cancellation.
		}
		job.Conclusion = result.Failure
		fault.Changes = r.Changes
	} else if r.endedWell() {
		job.Conclusion = result.Success
	}

	r.noteTolerated(&job, culprit)
	r.noteWarnings(&job)
	return job
}

// verdict returns the most telling thing that the CI system said of the job, or nil.
// That is the first in the table of signatures, which has causes before their consequences.
func (r *Record) verdict() *sighting {
	for _, s := range builtIn() {
		if v := r.sightingOf(s); v != nil {
			return v
		}
	}
	return nil
}

// hasVerdict reports whether the CI system said anything of the job that has this cause.
func (r *Record) hasVerdict(cause result.Cause) bool {
	return slices.ContainsFunc(r.verdicts, func(v sighting) bool { return v.signature.Cause == cause })
}

// fault returns why the job did not succeed, or nil if nothing shows that it did not. Culprit may be nil.
func (r *Record) fault(culprit *failure, family []*Record) *result.Fault {
	verdict := r.verdict()
	beatsCancellation := r.beatsCancellation(culprit)
	switch {
	case verdict != nil && (verdict.signature.Cause != result.CauseCancelled || !beatsCancellation):
		return r.faultOf(verdict, culprit, family)
	case r.Conclusion == result.Cancelled, r.interrupted && !beatsCancellation:
		return &result.Fault{Cause: result.CauseCancelled, Message: "Cancelled", Likely: r.Conclusion == ""}
	case culprit != nil:
		return &culprit.fault
	case r.hookFailed:
		return &result.Fault{
			Cause:   result.CauseExecutor,
			Message: "The runner's container hook failed, and did not say why",
			Advice:  "look at the events of the job's pod",
			Likely:  true,
		}
	case r.endedWell() && r.Conclusion == "":
		return nil
	case r.end != nil && r.end.explained:
		r.end.fault.Message = cmp.Or(r.end.fault.Message, unexplained)
		return &r.end.fault
	case r.Conclusion == result.Failure:
		return &result.Fault{
			Cause:   result.CauseCode,
			Message: "It failed, and nothing that could be read says why",
			Likely:  true,
		}
	}
	return nil
}

// beatsCancellation reports whether a step's failure is the job's cause even if the job was also told to stop.
// It is not if the step may have failed only by being stopped.
func (r *Record) beatsCancellation(culprit *failure) bool {
	if culprit == nil || r.Conclusion == result.Cancelled {
		return false
	}
	return r.Conclusion == result.Failure || culprit.explained && culprit.fault.Signature != killedSignature
}

// cancelledBy matches GitHub's message for a run that a person has cancelled. Its group is their account.
var cancelledBy = pattern.Lazy(`canceled (?:forcefully )?by (@[\w\[\]-]+)`)

// faultOf makes a fault of the CI system's verdict.
func (r *Record) faultOf(verdict *sighting, culprit *failure, family []*Record) *result.Fault {
	fault := &result.Fault{Step: verdict.message.step, LogLine: verdict.message.number}
	verdict.signature.name(fault)
	fault.Likely = verdict.unmarked
	for _, v := range r.verdicts {
		fault.Evidence = append(fault.Evidence, v.message.text)
	}
	fault.Evidence = slices.Compact(fault.Evidence)
	if m := cancelledBy().FindStringSubmatch(verdict.message.text); m != nil {
		fault.Message = "Cancelled by " + m[1]
	}
	if verdict.signature.Cause != result.CauseRunnerLost {
		return fault
	}

	// A runner that dies cannot say why. Its last lines may, or a leg like it that died the same way.
	for _, f := range []*failure{culprit, r.end} {
		if f != nil && (f.fault.Cause == result.CauseOutOfMemory || f.fault.Cause == result.CauseDiskFull) {
			f.fault.Evidence = append(f.fault.Evidence, fault.Evidence...)
			return &f.fault
		}
	}
	for _, other := range family {
		if other.hasVerdict(result.CauseOutOfMemory) && other.hasVerdict(result.CauseRunnerLost) {
			other.verdict().signature.name(fault)
			fault.Message = "The runner stopped answering, as that of another leg did when it ran out of memory"
			break
		}
	}
	return fault
}
