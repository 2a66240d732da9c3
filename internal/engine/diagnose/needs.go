package diagnose

import (
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"slices"
	"strings"
)

// needed returns the positions of the jobs that a job means by some of its needs.
// A need that calls a workflow stands for all the jobs of that workflow.
func needed(jobs []report.Job, job report.Job, needs []string) []int {
	var found []int
	for i, other := range jobs {
		isNeeded := func(need string) bool { return isNeed(job.Key, need, other.Key) }
		if other.Workflow == job.Workflow && slices.ContainsFunc(needs, isNeeded) {
			found = append(found, i)
		}
	}
	return found
}

// isNeed reports whether a need of the leg with one key covers the leg with another key.
// Within a called workflow, both legs must be of the same call.
func isNeed(key, need, otherKey string) bool {
	own := strings.Split(key, "/")
	other := strings.Split(otherKey, "/")
	depth := strings.Count(need, "/")
	if len(own) <= depth || len(other) <= depth || !slices.Equal(own[:depth], other[:depth]) {
		return false
	}
	id, _, _ := strings.Cut(other[depth], "[")
	return strings.EqualFold(id, need[strings.LastIndexByte(need, '/')+1:])
}

// isBroken reports whether a job has failed or was cancelled, in a way that the jobs after it see.
func isBroken(job report.Job) bool { return job.Fault != nil && !job.Tolerated }

// brokenAmong returns the positions of the broken jobs among some needs of a job.
// For a need that was skipped, it goes on to the needs of that one.
func brokenAmong(jobs []report.Job, job report.Job, needs []string) []int {
	var broken []int
	seen := map[int]bool{}
	for queue := needed(jobs, job, needs); len(queue) > 0; queue = queue[1:] {
		i := queue[0]
		switch {
		case seen[i]:
		case isBroken(jobs[i]):
			broken = append(broken, i)
		case jobs[i].Conclusion == result.Skipped:
			queue = append(queue, needed(jobs, jobs[i], jobs[i].Needs)...)
		}
		seen[i] = true
	}
	return broken
}

// RanAfterFailure reports whether any job that the given job needs had failed or was cancelled.
func RanAfterFailure(jobs []report.Job, job report.Job) bool {
	return len(job.Needs) > 0 && len(brokenAmong(jobs, job, job.Needs)) > 0
}
