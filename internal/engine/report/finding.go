package report

import (
	"baton/internal/engine/result"
	"fmt"
)

// Confidence is how sure a finding is.
type Confidence string

// Certain is for what the CI system observed itself, and Likely for what is inferred.
const (
	Certain Confidence = "certain"
	Likely  Confidence = "likely"
)

// Finding groups the jobs that failed for one reason.
type Finding struct {
	Cause      result.Cause `json:"cause"`
	Confidence Confidence   `json:"confidence"`
	Summary    string       `json:"summary"`
	Jobs       []string     `json:"jobs"`
	Step       string       `json:"step,omitempty"`
	Location   string       `json:"location,omitempty"`
	ExitCode   *int         `json:"exit_code,omitempty"`
	// Common holds the matrix values that all its jobs share.
	Common map[string]string `json:"common,omitempty"`
	// Separating holds the fewest of those values that set its jobs apart from the other legs. Legs says the same in words.
	Separating map[string]string `json:"separating,omitempty"`
	Legs       string            `json:"legs,omitempty"`
	// Signature is the kind of text that named the cause.
	Signature string `json:"signature,omitempty"`
	// Tests are the first of the tests that failed in any of its jobs. At least TestCount tests failed.
	Tests     []result.Problem `json:"tests,omitempty"`
	TestCount int              `json:"test_count,omitempty"`
	// History is known on a server only.
	History History `json:"history,omitzero"`
	// Consequences names the jobs that failed only because they need one of its jobs.
	Consequences []string `json:"consequences,omitempty"`
	// The remaining fields describe the first of its jobs.
	Errors      []result.Problem    `json:"errors,omitempty"`
	Changes     []result.Change     `json:"changes,omitempty"`
	LogLine     int64               `json:"log_line,omitempty"`
	Evidence    []string            `json:"evidence"`
	Annotations []result.Annotation `json:"annotations,omitempty"`
	Log         string              `json:"log,omitempty"`
	Advice      string              `json:"advice,omitempty"`
}

// History is what other runs say about a finding.
type History struct {
	// LastPassed and FirstFailed are commits of the same branch, between which the jobs broke.
	LastPassed  string `json:"last_passed,omitempty"`
	FirstFailed string `json:"first_failed,omitempty"`
	// Flaky says that one of its jobs has also passed on this commit.
	Flaky bool `json:"flaky,omitempty"`
	// Runner is set if these jobs fail there, and pass elsewhere.
	Runner string `json:"runner,omitempty"`
}

// Lines says in words what the history shows.
func (h History) Lines() []string {
	var lines []string
	if h.Flaky {
		lines = append(lines, "flaky: it has also passed on this commit")
	}
	if h.Runner != "" {
		lines = append(lines, fmt.Sprintf("it follows the runner '%s', and passes on others", h.Runner))
	}
	if h.LastPassed != "" {
		lines = append(lines, fmt.Sprintf("last passed at %.12s, and has failed since %.12s", h.LastPassed, h.FirstFailed))
	}
	return lines
}

// shownChanges is how many changes a finding lists in words.
const shownChanges = 8

// ChangeLines says in words what has changed since the last pass.
func (f Finding) ChangeLines() []string {
	var lines []string
	for _, change := range f.Changes[:min(len(f.Changes), shownChanges)] {
		lines = append(lines, change.String())
	}
	if more := len(f.Changes) - shownChanges; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return lines
}

// Explanation is what `baton explain` says of any source.
type Explanation struct {
	Findings []Finding `json:"findings"`
	Notices  []Notice  `json:"notices"`
	// Errors counts the error messages that the findings stand for, if the source lists such messages.
	Errors int `json:"errors,omitempty"`
	// Recognised is false for a text in which nothing was recognised.
	Recognised bool `json:"recognised"`
}

// Notice is something that did not fail a job.
type Notice struct {
	Summary string   `json:"summary"`
	Jobs    []string `json:"jobs"`
}
