// Package diagnose turns the evidence of a run's jobs into its few causes. The evidence
// is Baton's own, or the annotations and logs of jobs that ran elsewhere.
package diagnose

import (
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Findings groups the jobs that failed alike, the most important first and cancellations last.
// A job that failed only because another had is named among the consequences of that one's finding.
func Findings(jobs []report.Job) []report.Finding {
	var groups [][]int
	origins := originsOf(jobs)
	positions := map[likeness]int{}
	families := map[string][]int{}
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
	for i, job := range jobs {
		if len(groups) > 0 {
			families[familyOf(job)] = append(families[familyOf(job)], i)
		}
	}
	var parts [][]int
	for _, group := range groups {
		parts = append(parts, partition(group, jobs)...)
	}
	findings := []report.Finding{}
	for _, group := range parts {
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
	slices.SortStableFunc(findings, func(a, b report.Finding) int {
		return cmp.Or(urgency(a.Cause)-urgency(b.Cause), strings.Compare(string(a.Confidence), string(b.Confidence)))
	})
	return findings
}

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

func join(finding *report.Finding, job report.Job) {
	matrix := Flatten(job.Matrix)
	maps.DeleteFunc(finding.Common, func(key, value string) bool { return matrix[key] != value })
	for _, test := range job.Fault.Tests {
		if len(finding.Tests) < maxTests && !slices.ContainsFunc(finding.Tests, func(known result.Problem) bool {
			return known.Name == test.Name
		}) {
			if finding.Jobs != nil {
				test.LogLine = 0 // which is of another log
			}
			finding.Tests = append(finding.Tests, test)
		}
	}
	finding.Jobs = append(finding.Jobs, job.Name)
	finding.TestCount = max(finding.TestCount, job.Fault.TestCount, len(finding.Tests))
}

// Redacted is for findings that were stored, and may be from a Baton that did not redact them.
func Redacted(findings []report.Finding) []report.Finding {
	all := []report.Finding{}
	for _, finding := range findings {
		all = append(all, redacted(finding))
	}
	return all
}

// redacted covers all of a finding that a job could have written.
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

// Notices lists what did not fail a job, each thing once.
func Notices(jobs []report.Job) []report.Notice {
	notices := []report.Notice{}
	positions := map[string]int{}
	for _, job := range jobs {
		summaries := slices.Clip(job.Notices)
		if job.Tolerated {
			summaries = append(summaries, fmt.Sprintf("The job failed, and its continue-on-error tolerated that: %s", job.Fault.Message))
		}
		for _, summary := range summaries {
			i, seen := positions[summary]
			if !seen {
				i = len(notices)
				positions[summary] = len(notices)
				notices = append(notices, report.Notice{Summary: Redact(summary)})
			}
			notices[i].Jobs = append(notices[i].Jobs, job.Name)
		}
	}
	if notice := oldNode(jobs); notice.Jobs != nil {
		notices = append(notices, notice)
	}
	return notices
}

// oldNode is the run's one notice about the actions that ask for a retired Node.
func oldNode(jobs []report.Job) (notice report.Notice) {
	var actions []string
	for _, job := range jobs {
		if job.OldNodeActions != nil {
			actions = append(actions, job.OldNodeActions...)
			notice.Jobs = append(notice.Jobs, job.Name)
		}
	}
	slices.Sort(actions)
	notice.Summary = "Node 20 and older are deprecated, and GitHub runs their actions on Node 24. Look for newer versions of: " + strings.Join(slices.Compact(actions), ", ")
	return notice
}
