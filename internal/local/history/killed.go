package history

import (
	"baton/internal/engine/drive"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// UnknownTitle stands for the title of a run that has recorded none.
const UnknownTitle = "baton run"

const killedMessage = "The process of 'baton run' was killed, or its machine stopped"

// concludeKilled makes a whole report of what a killed run has left in its folder.
func concludeKilled(r report.Report, dir string, logs []string) report.Report {
	r.Conclusion = result.Failure
	r.Ended = lastWrite(dir)
	for _, log := range logs {
		r.Jobs = adoptLog(r.Jobs, log)
	}
	for i := range r.Jobs {
		concludeKilledJob(&r.Jobs[i], r.Ended)
	}

	r.Findings, r.Notices = drive.Explain(r.Jobs, nil)
	saysSo := func(f report.Finding) bool { return f.Cause == result.CauseRunnerLost }
	if !slices.ContainsFunc(r.Findings, saysSo) { // No job was running at the time.
		r.Findings = append(r.Findings, report.Finding{
			Cause:      result.CauseRunnerLost,
			Confidence: report.Certain,
			Summary:    killedMessage,
			Jobs:       []string{},
			Evidence:   []string{},
		})
	}
	return r
}

func concludeKilledJob(job *report.Job, ended time.Time) {
	if job.Conclusion != "" {
		return
	}
	if job.Tries == 0 {
		job.Conclusion = result.Skipped
		job.Reason = "the run was killed before it started"
		return
	}

	job.Conclusion = result.Failure
	job.Fault = &result.Fault{Cause: result.CauseRunnerLost, Message: killedMessage}
	job.Cause = &job.Fault.Cause
	job.Reason = ""
	job.Ended = ended
	for i := range job.Steps {
		if step := &job.Steps[i]; step.Conclusion == "" {
			step.Conclusion = result.Failure
			step.Outcome = result.Failure
			step.Ended = ended
		}
	}
	for i := range job.History {
		if try := &job.History[i]; try.Conclusion == "" {
			try.Conclusion = result.Failure
			try.Fault = job.Fault
			try.Ended = ended
		}
	}
}

// adoptLog finds a job for a log that was begun after the last progress was saved, and adds a job if none fits.
func adoptLog(jobs []report.Job, log string) []report.Job {
	number := JobNumber(log)
	for i := range jobs {
		job := &jobs[i]
		if JobNumber(job.Log) == number && len(job.History) == 0 {
			return jobs
		}
		if len(job.History) == 0 || JobNumber(job.History[0].Log) != number {
			continue
		}
		isKnown := func(try report.Try) bool { return filepath.Base(try.Log) == filepath.Base(log) }
		if !slices.ContainsFunc(job.History, isKnown) {
			job.History = append(job.History, report.Try{Runner: job.History[0].Runner, Log: log})
			job.Tries = len(job.History)
			job.Log = log
		}
		return jobs
	}

	_, name, _ := strings.Cut(strings.TrimSuffix(filepath.Base(log), ".log"), "-")
	i := slices.IndexFunc(jobs, func(job report.Job) bool {
		return job.Conclusion == "" && job.Tries == 0 && lettersAndDigits(job.Name) == lettersAndDigits(name)
	})
	if i < 0 {
		i = len(jobs)
		jobs = append(jobs, report.Job{
			ID:    name,
			Key:   name,
			Name:  name,
			Title: UnknownTitle,
			Job:   result.Job{Steps: []result.Step{}},
		})
	}
	jobs[i].Tries = 1
	jobs[i].Log = log
	return jobs
}

// lettersAndDigits returns what a job's name and the name of its log file have in common.
func lettersAndDigits(name string) string {
	return strings.Join(strings.FieldsFunc(name, func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r)
	}), "")
}

// JobNumber returns the number with which the name of a log file begins, or 0.
// A job gets its number when it is queued, and all of its tries share it.
func JobNumber(log string) int64 {
	digits, _, _ := strings.Cut(filepath.Base(log), "-")
	number, _ := strconv.ParseInt(digits, 10, 64) // A failure gives 0.
	return number
}

// listLogs returns the paths of the logs in a run's folder, in the order of their jobs.
func listLogs(dir string) []string {
	var logs []string
	entries, _ := os.ReadDir(dir) // Another Baton may be removing it.
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".log") && JobNumber(entry.Name()) > 0 {
			logs = append(logs, filepath.Join(dir, entry.Name()))
		}
	}
	slices.SortStableFunc(logs, func(a, b string) int { return cmp.Compare(JobNumber(a), JobNumber(b)) })
	return logs
}

// lockTime returns when a run that has not ended in order took its lock.
func lockTime(dir string) time.Time {
	info, err := os.Stat(filepath.Join(dir, lockFile))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// lastWrite returns the last sign of life in a run's folder.
func lastWrite(dir string) time.Time {
	var last time.Time
	for _, file := range filesIn(dir) {
		if file.ModTime().After(last) {
			last = file.ModTime()
		}
	}
	return last
}
