package drive

import (
	"baton/internal/engine/diagnose"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"slices"
	"time"
)

// AwaitingRetry is the reason that a job shows between two of its tries.
const AwaitingRetry = "waiting to be retried"

// Try is one execution of a job on a runner.
type Try struct {
	Runner string
	// Result is how the try ended or, while it lasts, its steps so far.
	Result result.Job
	// Started and Ended are by the clock that the run's own times come from. Ended is zero while the try lasts.
	Started time.Time
	Ended   time.Time
	LogSize int64
	// LogFile is set for a try of a local run.
	LogFile  string
	Readings report.Readings
}

// Record is what the queue knows of a job, beyond its plan.
type Record struct {
	// Tries are in order, the oldest first.
	Tries []Try
	// Waiting is why the job has no runner now. It is empty for one that is running or has ended.
	Waiting string
	// Log tells a person where to find the log of the last try.
	Log string
	// Notices tell of the job's retries.
	Notices []string

	// The rest is set once the job has ended.
	Conclusion result.Conclusion
	Fault      *result.Fault
	Ended      time.Time
}

// DescribeJob completes what the plan says of a job with what has become of it.
// The steps are those of the last try, and none while the job waits for another.
func DescribeJob(job report.Job, record Record) report.Job {
	job.Tries = len(record.Tries)
	for _, try := range record.Tries {
		job.History = append(job.History, report.Try{
			Runner:     try.Runner,
			Conclusion: try.Result.Conclusion,
			Fault:      try.Result.Fault,
			Started:    try.Started,
			Ended:      try.Ended,
			LogSize:    try.LogSize,
			Log:        try.LogFile,
			Readings:   try.Readings,
		})
	}

	switch {
	case record.Waiting != "":
		job.Reason = record.Waiting
	case len(record.Tries) > 0:
		last := record.Tries[len(record.Tries)-1]
		job.Job = last.Result
		job.Started = last.Started
		job.Log = record.Log
		if last.Ended.IsZero() && last.Result.Waiting != "" {
			job.Reason = "waiting: " + last.Result.Waiting
		}
	}

	job.Conclusion = record.Conclusion
	job.Fault = record.Fault
	job.Ended = record.Ended
	job.Notices = slices.Concat(record.Notices, job.Notices)
	job.Steps = append([]result.Step{}, job.Steps...) // The JSON has a list, never null, and the runner may still be writing.
	if job.Fault != nil {
		job.Cause = &job.Fault.Cause
	}
	return job
}

// Explain returns the findings and the notices of a run, given its jobs and the notices that are about no job.
func Explain(jobs []report.Job, runNotices []string) ([]report.Finding, []report.Notice) {
	findings := diagnose.Findings(jobs)
	notices := diagnose.Notices(jobs)
	for _, notice := range runNotices {
		notices = append(notices, report.Notice{Summary: notice, Jobs: []string{}})
	}
	return findings, notices
}
