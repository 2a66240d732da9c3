package view

import (
	"baton/internal/report"
	"baton/internal/result"
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"
)

// Annotations returns a job's own, after those for its failed tests and errors or, failing those, its fault.
func Annotations(job report.Job) (all []result.Annotation) {
	if fault := job.Fault; fault != nil && fault.Cause != result.CauseCancelled {
		problems := slices.Concat(fault.Tests, fault.Errors)
		if len(problems) == 0 {
			problems = []result.Problem{{Name: fault.Step, Message: fault.Message, Location: fault.Location}}
		}
		for _, p := range problems {
			a := result.Annotation{Severity: result.Error, Title: p.Name, Message: cmp.Or(p.Message, p.Name)}
			parts := append(strings.Split(p.Location, ":"), "")
			if line, err := strconv.Atoi(parts[1]); err == nil && !path.IsAbs(parts[0]) {
				a.File, a.Line = path.Clean(parts[0]), line
			}
			if !slices.ContainsFunc(job.Annotations, func(own result.Annotation) bool { return own.File == a.File && own.Line == a.Line && a.Line > 0 }) {
				all = append(all, a)
			}
		}
	}
	return append(all, job.Annotations...)
}
