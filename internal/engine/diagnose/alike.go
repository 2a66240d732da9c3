package diagnose

import (
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"cmp"
	"slices"
	"strings"
)

// likeness is equal for the jobs that failed alike.
type likeness struct {
	cause             result.Cause
	likely            bool
	message, location string
}

func likenessOf(fault *result.Fault) likeness {
	key := likeness{fault.Cause, fault.Likely, fault.Message, cmp.Or(fault.Location, fault.Step)}
	switch fault.Cause {
	case result.CauseCancelled, result.CauseNetwork, result.CauseRunnerLost:
		key.location = "" // where each happened to be is of no interest
	case result.CauseOutOfMemory:
		key.message, _, _ = strings.Cut(key.message, result.PeakClause) // no two peaks are quite alike
	default:
	}
	return key
}

// maxTestFindings bounds the findings of one step whose legs fail different tests. More are shards of one suite.
const maxTestFindings = 3

var number = pattern(`0x[\da-f]+|\d+`)

// traitsOf lists what a failure of the code can have in common with another: a test, or an error's place or words.
func traitsOf(fault *result.Fault) (traits []string) {
	for _, test := range fault.Tests {
		traits = append(traits, "test "+test.Name)
	}
	for _, e := range fault.Errors {
		traits = append(traits, "error "+number().ReplaceAllString(e.Message, "0"))
		if e.Location != "" {
			traits = append(traits, "at "+e.Location)
		}
	}
	if traits == nil {
		return []string{"nothing"}
	}
	return traits
}

// partition splits jobs that failed in one step with one exit code by what their logs show.
func partition(group []int, jobs []report.Job) (parts [][]int) {
	if jobs[group[0]].Fault.Cause != result.CauseCode {
		return [][]int{group}
	}
	partOf := map[string]int{}
	for _, job := range group {
		traits := traitsOf(jobs[job].Fault)
		part := len(parts)
		for _, trait := range traits {
			if known, ok := partOf[trait]; ok {
				part = min(part, known)
			}
		}
		if part == len(parts) {
			parts = append(parts, nil)
		}
		parts[part] = append(parts[part], job)
		for _, trait := range traits {
			partOf[trait] = part
		}
	}
	if jobs[group[0]].Fault.Likely && len(parts) > maxTestFindings {
		return [][]int{group} // So many different guesses say more about the guessing than about the jobs.
	}
	ofTests := func(part []int) bool { return len(jobs[part[0]].Fault.Tests) > 0 }
	if shards := slices.DeleteFunc(slices.Clone(parts), func(part []int) bool {
		return !ofTests(part)
	}); len(shards) > maxTestFindings {
		return append([][]int{slices.Sorted(slices.Values(slices.Concat(shards...)))}, slices.DeleteFunc(parts, ofTests)...)
	}
	return parts
}
