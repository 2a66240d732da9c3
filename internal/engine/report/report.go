// Package report defines what a finished run says about itself. Its JSON is stable.
package report

import (
	"baton/internal/base/pattern"
	"baton/internal/engine/result"
	"baton/internal/workflow/expr"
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

	// The rest is missing from the reports of older releases.
	Actor     string     `json:"actor,omitempty"`
	Checkout  Checkout   `json:"checkout,omitzero"`
	Workflows []Workflow `json:"workflows,omitempty"`
	Artifacts []Artifact `json:"artifacts,omitempty"`
}

// Checkout says which code a local run ran.
type Checkout struct {
	// Repository is OWNER/NAME.
	Repository string `json:"repository"`
	// Ref is the branch or the tag in full, such as "refs/heads/main".
	Ref string `json:"ref"`
	// Commit is empty in a folder that has none. Subject is the first line of its message.
	Commit  string `json:"commit,omitempty"`
	Subject string `json:"subject,omitempty"`
	// Changes is empty if the working tree was that of the commit.
	// Otherwise it is a digest of the uncommitted changes, or UnknownChanges.
	Changes string `json:"changes,omitempty"`
}

// UnknownChanges stands for a working tree that could not be compared with a commit.
const UnknownChanges = "unknown"

// Workflow is one of the workflows that a local run started.
type Workflow struct {
	Path string `json:"path"`
	Name string `json:"name"`
}

// Artifact is one of the artifacts that a local run uploaded.
type Artifact struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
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
	// The outcome is embedded so that its fields are flattened into the job's JSON.
	result.Job
	// Cause is null for a job that succeeded or was skipped.
	Cause *result.Cause `json:"cause"`
	// Tries counts the job's tries. It is 0 for a job that never reached a runner.
	Tries int `json:"attempts"`
	// Tolerated marks a failure that continue-on-error kept from the run.
	Tolerated bool `json:"tolerated,omitempty"`
	// Reason says why the job was skipped or, before it starts, what it waits for.
	Reason string `json:"reason,omitempty"`
	Log    string `json:"log,omitempty"`

	// The rest is known on a server only. JobID is 0 until the job's needs have ended.
	JobID int64 `json:"job_id,omitempty"`
	// Queued is when its needs had ended.
	Queued time.Time `json:"queued_at,omitzero"`
	// History has one entry for each try, which is each time that the job was given to a runner.
	// A local run has it only for a job that was retried.
	History []Try `json:"history,omitempty"`
}

// Try is one try of a job on one runner. Its conclusion is empty while it lasts.
type Try struct {
	Runner     string            `json:"runner"`
	Conclusion result.Conclusion `json:"conclusion"`
	Fault      *result.Fault     `json:"fault,omitempty"`
	Started    time.Time         `json:"started_at"`
	Ended      time.Time         `json:"completed_at,omitzero"`
	LogSize    int64             `json:"log_size"`
	// Log is the path of the try's log, in a local run.
	Log string `json:"log,omitempty"`
	// Readings are the last that its runner sent.
	Readings Readings `json:"readings,omitzero"`
}

// Readings describe a runner's whole machine, in bytes. What could not be measured is zero.
type Readings struct {
	MemoryTotal     int64 `json:"memory_total"`
	MemoryAvailable int64 `json:"memory_available"`
	DiskFree        int64 `json:"disk_free"`
}

// legIndex matches the part of a key that tells the legs of a matrix apart, such as "[2]".
var legIndex = pattern.Lazy(`\[\d+\]`)

// PathOf returns what the keys of all the legs of a job have in common, in the form of Job.Needs.
func PathOf(key string) string { return legIndex().ReplaceAllString(key, "") }
