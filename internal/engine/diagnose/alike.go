package diagnose

import (
	"baton/internal/base/pattern"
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
	key := likeness{
		cause:    fault.Cause,
		likely:   fault.Likely,
		message:  fault.Message,
		location: cmp.Or(fault.Location, fault.Step),
	}
	switch fault.Cause {
	case result.CauseCancelled, result.CauseNetwork, result.CauseRunnerLost:
		key.location = "" // The step that each job happened to be in is of no interest.
	case result.CauseOutOfMemory:
		key.message, _, _ = strings.Cut(key.message, result.PeakClause) // No two peaks are quite alike.
	default:
	}
	return key
}

// groupAlike returns the positions of the jobs that have failed by themselves, in one group for each finding.
func groupAlike(jobs []report.Job, origins map[int][]int) [][]int {
	var groups [][]int
	positions := map[likeness]int{}
	for i, job := range jobs {
		if !isBroken(job) || origins[i] != nil {
			continue
		}
		key := likenessOf(job.Fault)
		if _, seen := positions[key]; !seen {
			positions[key] = len(groups)
			groups = append(groups, nil)
		}
		groups[positions[key]] = append(groups[positions[key]], i)
	}

	var parts [][]int
	for _, group := range groups {
		parts = append(parts, partition(group, jobs)...)
	}
	return parts
}

// maxTestFindings bounds the findings of one step whose legs fail different tests.
// If there would be more, the legs are taken to be shards of one suite.
const maxTestFindings = 3

var number = pattern.Lazy(`0x[\da-f]+|\d+`)

// traitsOf lists what a failure of the code can have in common with another: a test, or an error's place or words.
func traitsOf(fault *result.Fault) []string {
	var traits []string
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
func partition(group []int, jobs []report.Job) [][]int {
	first := jobs[group[0]].Fault
	if first.Cause != result.CauseCode {
		return [][]int{group}
	}
	parts := splitByTraits(group, jobs)
	if first.Likely && len(parts) > maxTestFindings {
		return [][]int{group} // So many different guesses say more about the guessing than about the jobs.
	}

	var ofTests, others [][]int
	for _, part := range parts {
		if len(jobs[part[0]].Fault.Tests) > 0 {
			ofTests = append(ofTests, part)
		} else {
			others = append(others, part)
		}
	}
	if len(ofTests) <= maxTestFindings {
		return parts
	}
	shards := slices.Concat(ofTests...)
	slices.Sort(shards)
	return append([][]int{shards}, others...)
}

// splitByTraits puts each job into the first part that has one of its traits, or else into a new part.
func splitByTraits(group []int, jobs []report.Job) [][]int {
	var parts [][]int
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
	return parts
}
