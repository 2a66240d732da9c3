package diagnose

import (
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"slices"
)

// originsOf finds the jobs that failed only because others had.
// It maps the position of each such job to the positions of the jobs that failed first.
func originsOf(jobs []report.Job) map[int][]int {
	direct := map[int][]int{}
	for i, job := range jobs {
		if !isBroken(job) {
			continue
		}
		if causes := causesOf(jobs, job); len(causes) > 0 {
			direct[i] = causes
		}
	}
	origins := map[int][]int{}
	for i := range direct {
		if first := firstFailures(jobs, direct, i); len(first) > 0 {
			origins[i] = first
		}
	}
	return origins
}

// firstFailures follows the causes of a job through any gates before it. It gives cancelled jobs only if none has failed.
func firstFailures(jobs []report.Job, direct map[int][]int, start int) []int {
	var failed, cancelled []int
	seen := map[int]bool{}
	for queue := []int{start}; len(queue) > 0; queue = queue[1:] {
		i := queue[0]
		switch {
		case seen[i]:
		case direct[i] != nil:
			queue = append(queue, direct[i]...)
		case jobs[i].Fault.Cause == result.CauseCancelled:
			cancelled = append(cancelled, i)
		default:
			failed = append(failed, i)
		}
		seen[i] = true
	}
	if len(failed) > 0 {
		return failed
	}
	return cancelled
}

// causesOf returns the positions of the broken jobs because of which a job has failed.
// It returns none if the job has a reason of its own.
func causesOf(jobs []report.Job, job report.Job) []int {
	fault := job.Fault
	switch {
	case job.Workflow == "":
		return causesByText(jobs, job)
	case len(job.Needs) == 0:
		return nil
	case job.Reliance.Whole && isVerdict(fault):
		return brokenAmong(jobs, job, job.Reliance.Jobs)
	case hasOwnReason(fault):
		return nil
	case job.Reliance.Forced && endsCalmly(fault), len(job.Reliance.Jobs) > 0 && endsWithResults(fault):
		return brokenAmong(jobs, job, job.Reliance.Jobs)
	case endsWith(fault, missingArtifact):
		return brokenAmong(jobs, job, job.Needs)
	}
	return nil
}

// isVerdict reports whether a step or an expression that only looks at other jobs has ended as it was meant to,
// and was not itself broken.
func isVerdict(fault *result.Fault) bool {
	if fault.ExitCode == nil {
		return fault.Cause == result.CauseConfig
	}
	if fault.Cause != result.CauseCode && fault.Signature == "" {
		return false // Baton saw something else go wrong.
	}
	// A shell exits with 126 and more if it cannot run a program, or if that is killed.
	const cannotRun = 126
	return *fault.ExitCode < cannotRun && !endsWith(fault, brokenScript)
}

// hasOwnReason reports whether a fault shows a failed test, a compiler's error, or any cause but the step's own decision.
func hasOwnReason(fault *result.Fault) bool {
	inSource := slices.ContainsFunc(fault.Errors, func(p result.Problem) bool { return p.Location != "" })
	return fault.Cause != result.CauseCode || len(fault.Tests) > 0 || inSource && !fault.Likely
}

// consequencesOf names the jobs that failed only because one of a group had, in the order of the files.
func consequencesOf(group []int, jobs []report.Job, origins map[int][]int) []string {
	if len(origins) == 0 {
		return nil
	}
	var names []string
	for i, job := range jobs {
		if slices.ContainsFunc(origins[i], func(origin int) bool { return slices.Contains(group, origin) }) {
			names = append(names, job.Name)
		}
	}
	return names
}
