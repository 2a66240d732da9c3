package diagnose

import (
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Explain finds the causes of jobs that Baton did not run.
func Explain(records []*Record, own []Signature) report.Explanation {
	families := map[string][]*Record{}
	for _, r := range records {
		for _, f := range r.failures {
			f.settle(own)
		}
		families[stemOf(r.Name)] = append(families[stemOf(r.Name)], r)
	}
	var explanation report.Explanation
	var jobs []report.Job
	for _, r := range records {
		job := r.judge(families[stemOf(r.Name)])
		jobs = append(jobs, job)
		explanation.Errors = explanation.Errors + r.errors
		explanation.Recognised = explanation.Recognised || job.Conclusion != "" || job.Notices != nil || job.OldNodeActions != nil
	}
	explanation.Findings = Findings(jobs)
	explanation.Notices = Notices(jobs)
	return explanation
}

func (r *Record) judge(family []*Record) report.Job {
	job := report.Job{ID: stemOf(r.Name), Name: r.Name, Matrix: matrixOf(r.Name), Log: r.Log}
	var culprit *failure
	job.Conclusion = r.Conclusion
	if r.Conclusion != result.Success && r.Conclusion != result.Skipped {
		culprit = r.culprit(family)
		job.Fault = r.fault(culprit, family)
	}
	if fault := job.Fault; fault != nil {
		fault.Step = cmp.Or(r.FailedStep, fault.Step)
		if fault.Cause == result.CauseCancelled {
			job.Conclusion = result.Cancelled
			return job // whatever else went wrong followed from that
		}
		job.Conclusion = result.Failure
		fault.Changes = r.Changes
	} else if r.endedWell() {
		job.Conclusion = result.Success
	}
	after := false
	for _, f := range r.failures {
		after = after || f == culprit
		if !after && f.ExitCode != nil {
			job.Notices = append(job.Notices, fmt.Sprintf("%s failed with exit code %d, and the job went on", cmp.Or(stepName(f.Step), "An earlier step"), *f.ExitCode))
		} else if !after {
			job.Notices = append(job.Notices, "An error did not fail the job: "+f.messages[0].text)
		}
	}
	r.noteWarnings(&job)
	return job
}

func stepName(name string) string {
	if name == "" {
		return ""
	}
	return "Step '" + name + "'"
}

// culprit picks the step that failed the job from among those that were tolerated before it, and those that cleaned up after it.
func (r *Record) culprit(family []*Record) *failure {
	candidates := slices.DeleteFunc(slices.Clone(r.failures), func(f *failure) bool {
		return f != r.failures[0] && strings.HasPrefix(f.Step, "Post ")
	})
	if first := slices.IndexFunc(candidates, func(f *failure) bool {
		return f.ExitCode != nil
	}); first >= 0 && r.FailedAt.IsZero() {
		// A later error without an exit code is mostly an action's complaint that the failed step left it no files.
		candidates = append(candidates[:first], slices.DeleteFunc(candidates[first:], func(f *failure) bool {
			return f.ExitCode == nil
		})...)
	}
	if len(candidates) < 2 {
		return append(candidates, nil)[0]
	}
	if !r.FailedAt.IsZero() && !candidates[0].at.IsZero() {
		// GitHub cuts a step's times to the second.
		distance := func(f *failure) time.Duration { return f.at.Sub(r.FailedAt.Add(time.Second / 2)).Abs() }
		return slices.MinFunc(candidates, func(a, b *failure) int { return cmp.Compare(distance(a), distance(b)) })
	}
	for _, f := range candidates {
		if slices.ContainsFunc(family, func(other *Record) bool {
			return other != r && other.Conclusion != result.Success && len(other.failures) == 1 && other.failures[0].Message == f.Message && other.failures[0].Step == f.Step
		}) {
			return f // another leg failed by that alone
		}
	}
	chosen := likeliest(candidates)
	chosen.Likely = true
	return chosen
}

// likeliest chooses among failed steps of which nothing says whether they were tolerated. A step that runs after a
// failure mostly tidies up or misses a file. So one with an error of its own shows that those before it were tolerated.
func likeliest(candidates []*failure) *failure {
	for _, f := range slices.Backward(candidates) {
		if f.hasOwnError() {
			return f
		}
	}
	if i := slices.IndexFunc(candidates, func(f *failure) bool { return f.explained }); i >= 0 {
		return candidates[i]
	}
	return candidates[len(candidates)-1]
}

var (
	tidyingStep  = pattern(`(?i)clean|tear ?down|upload|report|summar|diagnos|dump|\b(?:stop|kill|logs?|down|rm|cat)\b`)
	missingThing = pattern(`(?i)no such|not found|not exist|no files|cannot find|not running`)
)

func (f *failure) hasOwnError() bool {
	if !f.explained || len(f.Evidence) == 0 {
		return false
	}
	return !f.Likely || !tidyingStep().MatchString(f.Step) && !missingThing().MatchString(f.Evidence[0])
}

// verdict returns the CI system's most telling word: the table has causes before their consequences.
func (r *Record) verdict() *sighting {
	for _, s := range builtIn() {
		if i := slices.IndexFunc(r.verdicts, func(v sighting) bool { return v.Signature == s }); i >= 0 {
			return &r.verdicts[i]
		}
	}
	return nil
}

func (r *Record) has(cause result.Cause) bool {
	return slices.ContainsFunc(r.verdicts, func(v sighting) bool { return v.Cause == cause })
}

func (r *Record) fault(culprit *failure, family []*Record) *result.Fault {
	verdict := r.verdict()
	// A step's failure stands before a cancellation, unless it is only that of being stopped.
	standsAlone := culprit != nil && r.Conclusion != result.Cancelled && (r.Conclusion == result.Failure || culprit.explained && culprit.Signature != killedSignature)
	switch {
	case verdict != nil && (verdict.Cause != result.CauseCancelled || !standsAlone):
		return r.faultOf(verdict, culprit, family)
	case r.Conclusion == result.Cancelled, r.interrupted && !standsAlone:
		return &result.Fault{Cause: result.CauseCancelled, Message: "Cancelled", Likely: r.Conclusion == ""}
	case culprit != nil:
		return &culprit.Fault
	case r.hookFailed:
		return &result.Fault{
			Cause:   result.CauseExecutor,
			Message: "The runner's container hook failed, and did not say why",
			Advice:  "look at the events of the job's pod",
			Likely:  true,
		}
	case r.endedWell() && r.Conclusion == "":
	case r.end != nil && r.end.explained:
		r.end.Message = cmp.Or(r.end.Message, unexplained)
		return &r.end.Fault
	case r.Conclusion == result.Failure:
		return &result.Fault{
			Cause:   result.CauseCode,
			Message: "It failed, and nothing that could be read says why",
			Likely:  true,
		}
	}
	return nil
}

var cancelledBy = pattern(`canceled (?:forcefully )?by (@[\w\[\]-]+)`)

func (r *Record) faultOf(verdict *sighting, culprit *failure, family []*Record) *result.Fault {
	fault := &result.Fault{Step: verdict.step, LogLine: verdict.number}
	verdict.name(fault)
	fault.Likely = verdict.unmarked
	for _, v := range r.verdicts {
		fault.Evidence = append(fault.Evidence, v.text)
	}
	fault.Evidence = slices.Compact(fault.Evidence)
	if m := cancelledBy().FindStringSubmatch(verdict.text); m != nil {
		fault.Message = "Cancelled by " + m[1]
	}
	if verdict.Cause != result.CauseRunnerLost {
		return fault
	}
	// A runner that dies cannot say why. Its last lines may, or a leg like it that died the same way.
	for _, f := range []*failure{culprit, r.end} {
		if f != nil && (f.Cause == result.CauseOutOfMemory || f.Cause == result.CauseDiskFull) {
			f.Evidence = append(f.Evidence, fault.Evidence...)
			return &f.Fault
		}
	}
	if i := slices.IndexFunc(family, func(other *Record) bool {
		return other.has(result.CauseOutOfMemory) && other.has(result.CauseRunnerLost)
	}); i >= 0 {
		family[i].verdict().name(fault)
		fault.Message = "The runner stopped answering, as that of another leg did when it ran out of memory"
	}
	return fault
}

var (
	oldNodeWarning = pattern(`(?i)^Node\.js \d+ (?:actions are|is) deprecated|^The following actions uses? (?:node\d+|a deprecated Node)`)
	actionName     = pattern(`[\w.-]+/[\w./-]+@[\w.-]*\w`)
	retryWarning   = pattern(`(?i)\bretr(?:y|ied|ying)\b|\btrying again\b|\bback off\b|\battempt \d+ .*failed`)
	errorCode      = pattern(`\bE[A-Z_]{6,}\b`)
)

// noteWarnings folds a job's warnings. Those around a retry are one notice, or none if the retries are what failed the job.
func (r *Record) noteWarnings(job *report.Job) {
	retried := map[string]string{}
	for _, w := range r.warnings {
		if s := recognise(w.text); retryWarning().MatchString(w.text) && s != nil {
			retried[w.step] = strings.TrimSuffix(fmt.Sprintf("%s (%s)", s.Summary, errorCode().FindString(w.text)), " ()")
		} else if _, known := retried[w.step]; retryWarning().MatchString(w.text) && !known {
			retried[w.step] = ""
		}
	}
	for _, w := range r.warnings {
		why, amidRetries := retried[w.step]
		notice := "Warning: " + w.text
		switch {
		case oldNodeWarning().MatchString(w.text):
			job.OldNodeActions = append(job.OldNodeActions, actionName().FindAllString(w.text, -1)...)
			continue
		case amidRetries && job.Fault != nil && job.Fault.Cause == result.CauseNetwork:
			continue
		case amidRetries && why != "":
			notice = strings.Replace(fmt.Sprintf("%s in step '%s', and a retry got past it", why, w.step), " in step ''", "", 1)
		case amidRetries && job.Fault == nil:
			notice = "Passed after an inner retry"
		case amidRetries:
			notice = "A step retried something by itself"
		}
		if !slices.Contains(job.Notices, notice) {
			job.Notices = append(job.Notices, notice)
		}
	}
}
