// Package report defines what a finished run says about itself. Its JSON is stable.
package report

import (
	"baton/internal/engine/result"
	"baton/internal/workflow/expr"
	"fmt"
	"regexp"
	"sync"
	"time"
)

// Version is the format of a stored Report.
const Version = 1

// Report covers all the workflows that one event started.
type Report struct {
	Version    int               `json:"version"`
	Number     int               `json:"number"`
	Event      string            `json:"event"`
	Conclusion result.Conclusion `json:"conclusion"`
	Started    time.Time         `json:"started_at"`
	Ended      time.Time         `json:"completed_at"`
	Findings   []Finding         `json:"findings"`
	Notices    []Notice          `json:"notices"`
	Jobs       []Job             `json:"jobs"`
}

// Job is one job, or one leg of a matrix, as it stands.
type Job struct {
	// ID is the job's id in its own file. Key is unique in the workflow's run.
	ID   string `json:"id"`
	Key  string `json:"key"`
	Name string `json:"name"`
	// Workflow is the file that the event started, and Title its run's name.
	Workflow string `json:"workflow"`
	Title    string `json:"title"`
	// Matrix holds the leg's values together with its callers'.
	Matrix      *expr.Object `json:"matrix,omitempty"`
	Environment string       `json:"environment,omitempty"`
	// Needs lists the jobs that it or a caller of it needs, each by its id after those of its callers: "test/build".
	Needs []string `json:"needs,omitempty"`
	// Reliance is known for a job that has failed, while its workflow is at hand.
	Reliance Reliance `json:"-"`
	result.Job
	// Cause is null for a job that succeeded or was skipped.
	Cause *result.Cause `json:"cause"`
	// Attempts is 0 for a job that never reached a runner.
	Attempts int `json:"attempts"`
	// Tolerated marks a failure that continue-on-error kept from the run.
	Tolerated bool `json:"tolerated,omitempty"`
	// Reason says why the job was skipped or, before it starts, what it waits for.
	Reason string `json:"reason,omitempty"`
	Log    string `json:"log,omitempty"`

	// The rest is known on a server only. JobID is 0 until the job's needs have ended.
	JobID int64 `json:"job_id,omitempty"`
	// Queued is when its needs had ended.
	Queued time.Time `json:"queued_at,omitzero"`
	// History has each time that the job was given to a runner.
	History []Attempt `json:"history,omitempty"`
}

// Attempt is one try at a job on one runner. Its conclusion is empty while it lasts.
type Attempt struct {
	Runner     string            `json:"runner"`
	Conclusion result.Conclusion `json:"conclusion"`
	Fault      *result.Fault     `json:"fault,omitempty"`
	Started    time.Time         `json:"started_at"`
	Ended      time.Time         `json:"completed_at,omitzero"`
	LogSize    int64             `json:"log_size"`
	// Readings are the last that its runner sent.
	Readings Readings `json:"readings,omitzero"`
}

// Readings are of a runner's whole machine, in bytes. What could not be measured is zero.
type Readings struct {
	MemoryTotal     int64 `json:"memory_total"`
	MemoryAvailable int64 `json:"memory_available"`
	DiskFree        int64 `json:"disk_free"`
}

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
	// Separating holds the fewest of them that set its jobs apart from the other legs. Legs says that in words.
	Separating map[string]string `json:"separating,omitempty"`
	Legs       string            `json:"legs,omitempty"`
	// Signature is the kind of text that named the cause.
	Signature string `json:"signature,omitempty"`
	// Tests are the first of those that failed in any of its jobs. TestCount is at least how many there are.
	Tests     []result.Problem `json:"tests,omitempty"`
	TestCount int              `json:"test_count,omitempty"`
	// History is known on a server only.
	History History `json:"history,omitzero"`
	// Consequences names the jobs that failed only because they need one of its jobs.
	Consequences []string `json:"consequences,omitempty"`
	// From here on, all is the first job's.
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
	// LastPassed and FirstFailed are commits of the same branch, between which it broke.
	LastPassed  string `json:"last_passed,omitempty"`
	FirstFailed string `json:"first_failed,omitempty"`
	// Flaky says that one of its jobs has also passed on this commit.
	Flaky bool `json:"flaky,omitempty"`
	// Runner is set if these jobs fail there, and pass elsewhere.
	Runner string `json:"runner,omitempty"`
}

// Lines says it in words.
func (h History) Lines() (lines []string) {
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
func (f Finding) ChangeLines() (lines []string) {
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
	// Errors counts the messages that the findings stand for, where the source has such.
	Errors int `json:"errors,omitempty"`
	// Recognised is false for text in which nothing was.
	Recognised bool `json:"recognised"`
}

// Notice is something that did not fail a job.
type Notice struct {
	Summary string   `json:"summary"`
	Jobs    []string `json:"jobs"`
}

var legIndex = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\[\d+\]`) })

// PathOf returns what the keys of all the legs of a job have in common, in the form of Job.Needs.
func PathOf(key string) string { return legIndex().ReplaceAllString(key, "") }
