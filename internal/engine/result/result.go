// Package result describes how jobs and steps ended. Its JSON is stable.
package result

import (
	"fmt"
	"time"
)

// Conclusion is how a run, a job or a step ended.
type Conclusion string

// The conclusions.
const (
	Success   Conclusion = "success"
	Failure   Conclusion = "failure"
	Cancelled Conclusion = "cancelled"
	Skipped   Conclusion = "skipped"
)

// Cause is the one reason why a job did not succeed.
type Cause string

// The causes.
const (
	CauseCode        Cause = "code"
	CauseConfig      Cause = "config"
	CauseOutOfMemory Cause = "out-of-memory"
	CauseDiskFull    Cause = "disk-full"
	CauseRunnerLost  Cause = "runner-lost"
	CauseAccelerator Cause = "accelerator"
	CauseExecutor    Cause = "executor"
	CauseNetwork     Cause = "network"
	CauseTimeout     Cause = "timeout"
	CauseCancelled   Cause = "cancelled"
)

// Causes lists every cause.
func Causes() []Cause {
	return []Cause{
		CauseCode, CauseConfig, CauseOutOfMemory, CauseDiskFull, CauseRunnerLost,
		CauseAccelerator, CauseExecutor, CauseNetwork, CauseTimeout, CauseCancelled,
	}
}

// PeakClause comes before the peak, at the end of the message of a memory kill.
const PeakClause = ", and its peak was "

// Fault is why a job or a step did not succeed. It is made where the failure
// happens, and travels up unchanged.
type Fault struct {
	Cause   Cause  `json:"cause"`
	Message string `json:"message"`
	Advice  string `json:"advice,omitempty"`
	// Step is the name of the step at fault, if there is one.
	Step string `json:"step,omitempty"`
	// Location is file:line:col of the step or the value at fault.
	Location string `json:"location,omitempty"`
	ExitCode *int   `json:"exit_code,omitempty"`
	// Evidence holds the lines of output that show the fault or, failing those, the step's last lines.
	Evidence []string `json:"evidence,omitempty"`
	// LogLine is where the evidence is in the job's log, counting from 1.
	LogLine int64 `json:"log_line,omitempty"`
	// Likely marks a cause that was inferred.
	Likely bool `json:"likely,omitempty"`
	// Signature is the kind of text that named the cause.
	Signature string `json:"signature,omitempty"`
	// Retry says that the policy asks for a retry when that signature matches.
	Retry bool `json:"retry,omitempty"`
	// Tests are the first of the tests that failed, and TestCount is how many failed.
	Tests     []Problem `json:"tests,omitempty"`
	TestCount int       `json:"test_count,omitempty"`
	// Errors are the first of a compiler's errors.
	Errors []Problem `json:"errors,omitempty"`
	// Changes are what the logs show to be different since the job last passed.
	Changes []Change `json:"changes,omitempty"`
	// OfJob marks the cancellation or timeout of the whole job, rather than of one step.
	OfJob bool `json:"-"`
	// SandboxLost marks a fault after which nothing can run where it happened.
	SandboxLost bool `json:"-"`
}

func (f *Fault) Error() string { return f.Message }

// Texts returns a pointer to each text of the fault that a job could have written, so that it can be masked.
func (f *Fault) Texts() []*string {
	texts := []*string{&f.Message, &f.Advice, &f.Step}
	for i := range f.Evidence {
		texts = append(texts, &f.Evidence[i])
	}
	for _, problems := range [][]Problem{f.Tests, f.Errors} {
		for i := range problems {
			texts = append(texts, &problems[i].Name, &problems[i].Message, &problems[i].Location)
		}
	}
	for i := range f.Changes {
		texts = append(texts, &f.Changes[i].Name, &f.Changes[i].Before, &f.Changes[i].After)
	}
	return texts
}

// Problem is a test that failed, or a compiler's error. A compiler's error has no name.
type Problem struct {
	Name    string `json:"name,omitempty"`
	Message string `json:"message,omitempty"`
	// Location is file:line in the user's code.
	Location string `json:"location,omitempty"`
	LogLine  int64  `json:"log_line,omitempty"`
}

// Detail says where the problem is and what it is, as far as those are known.
func (p Problem) Detail() string {
	if p.Location == "" || p.Message == "" {
		return p.Location + p.Message
	}
	return p.Location + ": " + p.Message
}

// ExitMessage is GitHub's line for a step that exits with a code other than 0.
func ExitMessage(code int) string {
	return fmt.Sprintf("Process completed with exit code %d.", code)
}

// Job is the outcome of one try of a job. All its text is masked.
type Job struct {
	Conclusion Conclusion `json:"conclusion"`
	Fault      *Fault     `json:"fault,omitempty"`
	// Refused marks a job that this machine could not take, which says nothing about its siblings.
	Refused     bool              `json:"refused,omitempty"`
	Outputs     map[string]string `json:"outputs,omitempty"`
	Steps       []Step            `json:"steps"`
	Annotations []Annotation      `json:"annotations,omitempty"`
	Subjects    []Subject         `json:"subjects,omitempty"`
	Notices     []string          `json:"notices,omitempty"`
	// OldNodeActions are the job's actions that ask for a version of Node that GitHub has retired.
	OldNodeActions []string `json:"old_node_actions,omitempty"`
	// Devices are the accelerators that the job was allotted, as "gpu:ID" or "tpu:ID".
	Devices []string `json:"devices,omitempty"`
	// Waiting is why a job that has a runner cannot begin yet.
	Waiting string `json:"waiting,omitempty"`
	// Lingering marks a job of which some process could not be ended.
	Lingering      bool      `json:"lingering,omitempty"`
	EnvironmentURL string    `json:"environment_url,omitempty"`
	Started        time.Time `json:"started_at,omitzero"`
	Ended          time.Time `json:"completed_at,omitzero"`
}

// Step is the state of one step. Its conclusion is empty while it runs.
type Step struct {
	// Number counts from 1 in the order in which steps are reached, and labels their log lines.
	Number     int        `json:"number"`
	Name       string     `json:"name"`
	Conclusion Conclusion `json:"conclusion"`
	// Outcome is the conclusion before continue-on-error.
	Outcome    Conclusion `json:"outcome"`
	ExitCode   *int       `json:"exit_code"`
	Background bool       `json:"background,omitempty"`
	Usage      Usage      `json:"usage,omitzero"`
	Samples    []Sample   `json:"samples,omitempty"`
	// Summary is the Markdown written to GITHUB_STEP_SUMMARY.
	Summary string    `json:"summary,omitempty"`
	Started time.Time `json:"started_at,omitzero"`
	Ended   time.Time `json:"completed_at,omitzero"`
}

// Severity is the level of an annotation.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	Notice  Severity = "notice"
)

// Annotation is a message from a workflow command or a problem matcher.
type Annotation struct {
	Severity  Severity `json:"level"`
	Message   string   `json:"message"`
	Title     string   `json:"title,omitempty"`
	File      string   `json:"file,omitempty"`
	Line      int      `json:"line,omitempty"`
	EndLine   int      `json:"end_line,omitempty"`
	Column    int      `json:"column,omitempty"`
	EndColumn int      `json:"end_column,omitempty"`
	Step      int      `json:"step"`
	// Tolerated marks an error of a step whose failure continue-on-error tolerated, which may be one within a composite action.
	Tolerated bool `json:"tolerated,omitempty"`
}

// Subject is a file or an image that a job declared in GITHUB_ARTIFACTS.
type Subject struct {
	Name   string `json:"name"`
	Digest string `json:"digest"`
	Kind   string `json:"kind"`
}
