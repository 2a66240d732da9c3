// Package diagnose turns the evidence of a run's jobs into its few causes. The evidence
// is Baton's own, or the annotations and logs of jobs that ran elsewhere.
package diagnose

import (
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"cmp"
	"maps"
	"slices"
	"strings"
)

// Findings groups the jobs that failed alike, the most important first and cancellations last.
// A job that failed only because another had is named among the consequences of that one's finding.
func Findings(jobs []report.Job) []report.Finding {
	findings := []report.Finding{}
	origins := originsOf(jobs)
	groups := groupAlike(jobs, origins)
	if len(groups) == 0 {
		return findings
	}

	families := familiesOf(jobs)
	for _, group := range groups {
		finding := findingOf(jobs[group[0]])
		for _, i := range group {
			join(&finding, jobs[i])
		}
		if finding.Cause != result.CauseCancelled {
			separate(&finding, group, jobs, families)
		}
		finding.Consequences = consequencesOf(group, jobs, origins)
		finding.Summary = summarise(jobs[group[0]].Fault, finding)
		findings = append(findings, redacted(finding))
	}

	// Within one urgency, "certain" sorts before "likely".
	slices.SortStableFunc(findings, func(a, b report.Finding) int {
		return cmp.Or(urgency(a.Cause)-urgency(b.Cause), strings.Compare(string(a.Confidence), string(b.Confidence)))
	})
	return findings
}

// findingOf starts a finding with what it takes from its first job.
func findingOf(job report.Job) report.Finding {
	fault := job.Fault
	finding := report.Finding{Cause: fault.Cause, Confidence: report.Certain, Signature: fault.Signature}
	if fault.Likely {
		finding.Confidence = report.Likely
	}
	if fault.Cause == result.CauseCancelled {
		return finding
	}

	finding.Step = fault.Step
	finding.Location = fault.Location
	finding.ExitCode = fault.ExitCode
	finding.Advice = fault.Advice
	finding.Log = job.Log
	finding.Evidence = fault.Evidence
	finding.Errors = slices.Clone(fault.Errors)
	finding.LogLine = fault.LogLine
	finding.Common = Flatten(job.Matrix)
	finding.Changes = slices.Clone(fault.Changes)
	finding.Annotations = job.Reasons()
	return finding
}

// join adds a job and its failed tests to a finding, and keeps only the matrix values that the job shares.
func join(finding *report.Finding, job report.Job) {
	matrix := Flatten(job.Matrix)
	maps.DeleteFunc(finding.Common, func(key, value string) bool { return matrix[key] != value })

	for _, test := range job.Fault.Tests {
		isKnown := slices.ContainsFunc(finding.Tests, func(known result.Problem) bool { return known.Name == test.Name })
		if isKnown || len(finding.Tests) >= maxTests {
			continue
		}
		if finding.Jobs != nil {
			test.LogLine = 0 // The finding points at its first job's log, and this line is in another.
		}
		finding.Tests = append(finding.Tests, test)
	}
	finding.Jobs = append(finding.Jobs, job.Name)
	finding.TestCount = max(finding.TestCount, job.Fault.TestCount, len(finding.Tests))
}

// Redacted redacts findings that were stored, which may be from a version of Baton that did not redact them.
func Redacted(findings []report.Finding) []report.Finding {
	all := []report.Finding{}
	for _, finding := range findings {
		all = append(all, redacted(finding))
	}
	return all
}

// redacted redacts each text of a finding that a job could have written.
func redacted(f report.Finding) report.Finding {
	texts := []*string{&f.Summary, &f.Step}
	for _, problems := range [][]result.Problem{f.Tests, f.Errors} {
		for i := range problems {
			texts = append(texts, &problems[i].Name, &problems[i].Message, &problems[i].Location)
		}
	}
	for i := range f.Annotations {
		texts = append(texts, &f.Annotations[i].Message, &f.Annotations[i].Title)
	}
	for i := range f.Changes {
		texts = append(texts, &f.Changes[i].Name, &f.Changes[i].Before, &f.Changes[i].After)
	}
	for _, text := range texts {
		*text = Redact(*text)
	}
	f.Evidence = redactLines(f.Evidence)
	return f
}

// urgency puts first what the user must mend.
func urgency(cause result.Cause) int {
	switch cause {
	case result.CauseCode, result.CauseConfig:
		return 0
	case result.CauseCancelled:
		return 2
	default:
		return 1
	}
}
