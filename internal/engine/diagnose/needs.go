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
	if len(needs) == 0 {
		return nil
	}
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
	call := callOf(key, need)
	rest, inSameCall := strings.CutPrefix(otherKey, call)
	if !inSameCall || strings.Count(call, "/") != strings.Count(need, "/") {
		return false
	}
	leg, _, _ := strings.Cut(rest, "/")
	id, _, _ := strings.Cut(leg, "[")
	return strings.EqualFold(id, need[strings.LastIndexByte(need, '/')+1:])
}

// callOf returns the start of a leg's key that names the call in which one of its needs stands, with its last slash.
func callOf(key, need string) string {
	end := 0
	for range strings.Count(need, "/") {
		end += strings.IndexByte(key[end:], '/') + 1
	}
	return key[:end]
}

// isBroken reports whether a job has failed or was cancelled, in a way that the jobs after it see.
func isBroken(job report.Job) bool { return job.Fault != nil && !job.Tolerated }

// brokenAmong returns the positions of the broken jobs among some needs of a job.
// For a need that was skipped, it goes on to the needs of that one.
func brokenAmong(jobs []report.Job, job report.Job, needs []string) []int {
	var broken []int
	seen := map[int]bool{}
	followed := map[string]bool{}
	for queue := needed(jobs, job, needs); len(queue) > 0; queue = queue[1:] {
		i := queue[0]
		switch {
		case seen[i]:
		case isBroken(jobs[i]):
			broken = append(broken, i)
		case jobs[i].Conclusion == result.Skipped:
			skipped := jobs[i]
			// Thousands of skipped legs can have the same needs, and each search goes through all jobs.
			var fresh []string
			for _, need := range skipped.Needs {
				if key := callOf(skipped.Key, need) + need; !followed[key] {
					followed[key] = true
					fresh = append(fresh, need)
				}
			}
			queue = append(queue, needed(jobs, skipped, fresh)...)
		}
		seen[i] = true
	}
	return broken
}

// RanAfterFailure reports whether any job that the given job needs had failed or was cancelled.
func RanAfterFailure(jobs []report.Job, job report.Job) bool {
	return len(job.Needs) > 0 && len(brokenAmong(jobs, job, job.Needs)) > 0
}
