package diagnose

import (
	"baton/internal/base/pattern"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"slices"
	"strings"
)

// A gate is a job that only sums up the results of others. This file knows one by its name and by what it prints.

// endsWith reports whether any line that a fault quotes matches the table.
func endsWith(fault *result.Fault, signs pattern.Table) bool {
	return slices.ContainsFunc(quotedLines(fault), signs.Matches)
}

func quotedLines(fault *result.Fault) []string {
	lines := slices.Clone(fault.Evidence)
	for _, problem := range fault.Errors {
		lines = append(lines, problem.Message)
	}
	return lines
}

// endsCalmly reports whether a step has failed with the usual exit code, and has complained of nothing but other jobs.
func endsCalmly(fault *result.Fault) bool {
	if fault.ExitCode != nil && *fault.ExitCode != 1 {
		return false
	}
	return !slices.ContainsFunc(quotedLines(fault), func(text string) bool {
		return complaints.Matches(text) && !givesResult(text)
	})
}

// endsWithResults reports whether a step has given its verdict on other jobs, and has spoken of nothing else.
func endsWithResults(fault *result.Fault) bool {
	lines := quotedLines(fault)
	isOffTopic := func(text string) bool { return !givesResult(text) && !aboutJobs.Matches(text) }
	return endsCalmly(fault) && slices.ContainsFunc(lines, givesResult) && !slices.ContainsFunc(lines, isOffTopic)
}

func givesResult(text string) bool {
	return verdictsOnJobs.Matches(text) || resultLines.Matches(text)
}

// causesByText is causesOf for a job whose workflow is not known.
// The causes of a gate are the broken jobs that it names or, if it names none, all the broken jobs.
func causesByText(jobs []report.Job, job report.Job) []int {
	if !looksLikeGate(job) {
		return nil
	}
	said := strings.Join(quotedLines(job.Fault), "\n")
	var named, others []int
	for i, other := range jobs {
		if !isBroken(other) || looksLikeGate(other) {
			continue
		}
		others = append(others, i)
		if blames(said, other) {
			named = append(named, i)
		}
	}
	if len(named) > 0 {
		return named
	}
	return others
}

func looksLikeGate(job report.Job) bool {
	fault := job.Fault
	switch {
	case hasOwnReason(fault), endsWith(fault, brokenScript):
		return false
	case resultScripts.Matches(fault.Step):
		return true
	case endsWith(fault, verdictsOnJobs):
		return endsWithResults(fault)
	case gateNames.Matches(job.Name):
		return fault.Step == "Run exit 1" || endsWithResults(fault)
	}
	return false
}

// blames reports whether a text has the name of a job, or of its caller, as a word.
func blames(text string, job report.Job) bool {
	name, _, _ := strings.Cut(stemOf(job.Name), " / ")
	words := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" \t\n\"':,()=", r) })
	return slices.ContainsFunc(words, func(word string) bool { return strings.EqualFold(word, name) })
}
