// Package diagnose turns the evidence of a run's jobs into its few causes.
package diagnose

import (
	"baton/internal/report"
	"baton/internal/result"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Findings groups the jobs that failed alike, the most important first and cancellations last.
func Findings(jobs []report.Job) []report.Finding {
	type likeness struct {
		cause             result.Cause
		message, location string
	}
	findings, positions := []report.Finding{}, map[likeness]int{}
	for _, job := range jobs {
		fault := job.Fault
		if fault == nil || job.Tolerated {
			continue
		}
		key := likeness{fault.Cause, fault.Message, fault.Location}
		if fault.Cause == result.CauseCancelled || fault.Cause == result.CauseNetwork || fault.Cause == result.CauseRunnerLost {
			key.location = "" // where each happened to be is of no interest
		}
		if fault.Cause == result.CauseOutOfMemory {
			key.message, _, _ = strings.Cut(key.message, result.PeakClause) // no two peaks are quite alike
		}
		i, seen := positions[key]
		if !seen {
			i, positions[key] = len(findings), len(findings)
			findings = append(findings, findingOf(job))
		}
		findings[i].Jobs = append(findings[i].Jobs, job.Name)
		maps.DeleteFunc(findings[i].Common, func(key, value string) bool { return job.Matrix.Get(key).String() != value })
	}
	slices.SortStableFunc(findings, func(a, b report.Finding) int { return rank(a.Cause) - rank(b.Cause) })
	return findings
}

func findingOf(job report.Job) report.Finding {
	fault := job.Fault
	finding := report.Finding{Cause: fault.Cause, Confidence: report.Certain, Summary: fault.Message, Evidence: []string{}}
	if fault.Cause == result.CauseCancelled {
		return finding
	}
	finding.Summary = summarise(fault)
	finding.Step, finding.Location, finding.ExitCode, finding.Advice, finding.Log = fault.Step, fault.Location, fault.ExitCode, fault.Advice, job.Log
	finding.Evidence = append(finding.Evidence, fault.Evidence...)
	finding.Common = map[string]string{}
	for key, value := range job.Matrix.All() {
		if value.IsScalar() {
			finding.Common[key] = value.String()
		}
	}
	for _, a := range job.Annotations {
		if a.Severity == result.Error && a.Step >= 1 && a.Step <= len(job.Steps) && job.Steps[a.Step-1].Name == fault.Step {
			finding.Annotations = append(finding.Annotations, a)
		}
	}
	return finding
}

func summarise(fault *result.Fault) string {
	switch {
	case fault.Step == "":
		return fault.Message
	case fault.ExitCode != nil && fault.Message == result.ExitMessage(*fault.ExitCode):
		return fmt.Sprintf("Step '%s' failed with exit code %d", fault.Step, *fault.ExitCode)
	}
	return fmt.Sprintf("Step '%s': %s", fault.Step, fault.Message)
}

// rank puts first what the user must mend.
func rank(cause result.Cause) int {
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
	notices, positions := []report.Notice{}, map[string]int{}
	for _, job := range jobs {
		summaries := slices.Clip(job.Notices)
		if job.Tolerated {
			summaries = append(summaries, fmt.Sprintf("The job failed, and its continue-on-error tolerated that: %s", job.Fault.Message))
		}
		for _, summary := range summaries {
			i, seen := positions[summary]
			if !seen {
				i, positions[summary] = len(notices), len(notices)
				notices = append(notices, report.Notice{Summary: summary})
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
			actions, notice.Jobs = append(actions, job.OldNodeActions...), append(notice.Jobs, job.Name)
		}
	}
	slices.Sort(actions)
	notice.Summary = "Node 20 and older are deprecated, and GitHub runs their actions on Node 24. Look for newer versions of: " + strings.Join(slices.Compact(actions), ", ")
	return notice
}
