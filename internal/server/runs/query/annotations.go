package query

import (
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"
)

// Annotations returns the annotations for a job's failed tests and errors, and then those that the job made itself.
// A job that failed with neither tests nor errors gets one for its fault.
func Annotations(job report.Job) []result.Annotation {
	var all []result.Annotation
	if fault := job.Fault; fault != nil && fault.Cause != result.CauseCancelled {
		for _, p := range problemsOf(fault) {
			a := annotationOf(p)
			repeats := func(own result.Annotation) bool {
				return own.File == a.File && own.Line == a.Line && a.Line > 0 && !job.Tolerates(own)
			}
			if !slices.ContainsFunc(job.Annotations, repeats) {
				all = append(all, a)
			}
		}
	}
	return append(all, job.Weighed()...)
}

// problemsOf returns what a fault shows to be wrong.
// An error that names no place of its own is put at the step, after the step's exit code.
func problemsOf(fault *result.Fault) []result.Problem {
	problems := slices.Clone(fault.Tests)
	for _, p := range fault.Errors {
		if p.Location == "" {
			p.Name = fault.Step
			p.Location = fault.Location
			p.Message = fault.Message + " " + p.Message
		}
		problems = append(problems, p)
	}
	if len(problems) == 0 {
		return []result.Problem{{Name: fault.Step, Message: fault.Message, Location: fault.Location}}
	}
	return problems
}

func annotationOf(p result.Problem) result.Annotation {
	a := result.Annotation{Severity: result.Error, Title: p.Name, Message: cmp.Or(p.Message, p.Name)}
	file, rest, _ := strings.Cut(p.Location, ":")
	number, _, _ := strings.Cut(rest, ":")
	if line, err := strconv.Atoi(number); err == nil && !path.IsAbs(file) {
		a.File = path.Clean(file)
		a.Line = line
	}
	return a
}
