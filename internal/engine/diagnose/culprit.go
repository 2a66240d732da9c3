package diagnose

import (
	"baton/internal/base/pattern"
	"baton/internal/engine/result"
	"cmp"
	"slices"
	"strings"
	"time"
)

// culprit picks the step that failed the job, or nil if no step failed.
// Steps before it may have failed and been tolerated, and steps after it may have failed as they cleaned up.
func (r *Record) culprit(family []*Record) *failure {
	candidates := r.possibleCulprits()
	if len(candidates) == 0 {
		return nil
	}
	if len(candidates) == 1 {
		return candidates[0]
	}

	if !r.FailedAt.IsZero() && !candidates[0].at.IsZero() {
		// GitHub cuts a step's times to the second, so aim at the middle of that second.
		failedAt := r.FailedAt.Add(time.Second / 2)
		return slices.MinFunc(candidates, func(a, b *failure) int {
			return cmp.Compare(a.at.Sub(failedAt).Abs(), b.at.Sub(failedAt).Abs())
		})
	}

	// A failure that was enough to fail another leg is not a tolerated one.
	for _, f := range candidates {
		if slices.ContainsFunc(family, func(other *Record) bool { return other != r && other.failedOnlyLike(f) }) {
			return f
		}
	}

	chosen := likeliest(candidates)
	chosen.fault.Likely = true
	return chosen
}

// possibleCulprits leaves out the failures that most likely follow from an earlier one.
func (r *Record) possibleCulprits() []*failure {
	var candidates []*failure
	afterExit := false
	for i, f := range r.failures {
		if i > 0 && strings.HasPrefix(f.fault.Step, "Post ") {
			continue
		}
		// A later error without an exit code is mostly an action's complaint that the failed step left it no files.
		if afterExit && f.fault.ExitCode == nil && r.FailedAt.IsZero() {
			continue
		}
		afterExit = afterExit || f.fault.ExitCode != nil
		candidates = append(candidates, f)
	}
	return candidates
}

// failedOnlyLike reports whether the job has failed, and its only failure has the step and the message of another's.
func (r *Record) failedOnlyLike(other *failure) bool {
	if r.Conclusion == result.Success || len(r.failures) != 1 {
		return false
	}
	only := &r.failures[0].fault
	return only.Message == other.fault.Message && only.Step == other.fault.Step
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
	// tidyingStep matches the name of a step that runs after a failure, such as "Upload logs".
	tidyingStep = pattern.Lazy(`(?i)clean|tear ?down|upload|report|summar|diagnos|dump|\b(?:stop|kill|logs?|down|rm|cat)\b`)
	// missingThing matches the complaint of a step that lacks what an earlier one should have made.
	missingThing = pattern.Lazy(`(?i)no such|not found|not exist|no files|cannot find|not running`)
)

// hasOwnError reports whether a step shows an error that does not merely follow from an earlier failure.
func (f *failure) hasOwnError() bool {
	if !f.explained || len(f.fault.Evidence) == 0 {
		return false
	}
	if !f.fault.Likely {
		return true
	}
	return !tidyingStep().MatchString(f.fault.Step) && !missingThing().MatchString(f.fault.Evidence[0])
}
