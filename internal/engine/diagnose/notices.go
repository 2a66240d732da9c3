package diagnose

import (
	"baton/internal/base/pattern"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"fmt"
	"slices"
	"strings"
)

// Notices lists what did not fail a job, each thing once.
func Notices(jobs []report.Job) []report.Notice {
	notices := []report.Notice{}
	positions := map[string]int{}
	for _, job := range jobs {
		summaries := slices.Clip(job.Notices)
		if job.Tolerated {
			summaries = append(summaries, "The job failed, and its continue-on-error tolerated that: "+job.Fault.Message)
		}
		for n, summary := range summaries {
			if slices.Contains(summaries[:n], summary) { // Two retries of the job can have the same reason.
				continue
			}
			i, seen := positions[summary]
			if !seen {
				i = len(notices)
				positions[summary] = i
				notices = append(notices, report.Notice{Summary: Redact(summary)})
			}
			notices[i].Jobs = append(notices[i].Jobs, job.Name)
		}
	}

	if notice := oldNodeNotice(jobs); notice.Jobs != nil {
		notices = append(notices, notice)
	}
	return notices
}

// oldNodeNotice returns the run's one notice about the actions that ask for a retired Node. It has no jobs if none does.
func oldNodeNotice(jobs []report.Job) report.Notice {
	var names, actions []string
	for _, job := range jobs {
		if job.OldNodeActions != nil {
			actions = append(actions, job.OldNodeActions...)
			names = append(names, job.Name)
		}
	}
	slices.Sort(actions)

	const advice = "Node 20 and older are deprecated, and GitHub runs their actions on Node 24. Look for newer versions of: "
	return report.Notice{Summary: advice + strings.Join(slices.Compact(actions), ", "), Jobs: names}
}

// oldNodeWarnings match GitHub's warnings about actions that ask for a retired Node.
var oldNodeWarnings = pattern.Table{
	{
		Pattern: pattern.Lazy(`(?i)^Node\.js \d+ (?:actions are|is) deprecated`),
		Reason:  "The warning starts with the version.",
		Example: "Node.js 16 actions are deprecated. Please update the following actions to use Node.js 20: actions/cache@v3.",
	},
	{
		Pattern: pattern.Lazy(`(?i)^The following actions uses? (?:node\d+|a deprecated Node)`),
		Reason:  "The warning starts with the actions.",
		Example: "The following actions uses node12 which is deprecated and will be forced to run on node16: actions/cache@v2",
	},
}

// retryWarnings match a warning by which a step says that it tries something again.
var retryWarnings = pattern.Table{
	{
		Pattern: pattern.Lazy(`(?i)\bretr(?:y|ied|ying)\b|\btrying again\b|\bback off\b`),
		Reason:  "It announces the next try.",
		Example: "Waiting 12 seconds before trying again",
	},
	{
		Pattern: pattern.Lazy(`(?i)\battempt \d+ .*failed`),
		Reason:  "It counts the tries that have failed.",
		Example: "Attempt 1 of 3 failed",
	},
}

var (
	// actionName matches a name such as actions/cache@v3.
	actionName = pattern.Lazy(`[\w.-]+/[\w./-]+@[\w.-]*\w`)
	// errorCode matches a code such as ECONNRESET.
	errorCode = pattern.Lazy(`\bE[A-Z_]{6,}\b`)
)

// noteTolerated adds a notice for each failure that came before the one that failed the job. Culprit may be nil.
func (r *Record) noteTolerated(job *report.Job, culprit *failure) {
	for _, f := range r.failures {
		if f == culprit {
			return
		}
		if f.fault.ExitCode == nil {
			job.Notices = append(job.Notices, "An error did not fail the job: "+f.messages[0].text)
			continue
		}
		subject := stepName(f.fault.Step, "An earlier step")
		notice := fmt.Sprintf("%s failed with exit code %d, and the job went on", subject, *f.fault.ExitCode)
		job.Notices = append(job.Notices, notice)
	}
}

// noteWarnings turns a job's warnings into notices.
// The warnings around a retry become one notice, or none if the retries are what failed the job.
func (r *Record) noteWarnings(job *report.Job) {
	retried := r.retriesByStep()
	for _, w := range r.warnings {
		why, amidRetries := retried[w.step]
		notice := "Warning: " + w.text
		switch {
		case oldNodeWarnings.Matches(w.text):
			job.OldNodeActions = append(job.OldNodeActions, actionName().FindAllString(w.text, -1)...)
			continue
		case amidRetries && job.Fault != nil && job.Fault.Cause == result.CauseNetwork:
			continue
		case amidRetries && why != "" && w.step == "":
			notice = why + ", and a retry got past it"
		case amidRetries && why != "":
			notice = fmt.Sprintf("%s in step '%s', and a retry got past it", why, w.step)
		case amidRetries && job.Fault == nil:
			notice = "Passed after an inner retry"
		case amidRetries:
			notice = "A step retried something by itself"
		}
		if !slices.Contains(job.Notices, notice) {
			job.Notices = append(job.Notices, notice)
		}
	}
}

// retriesByStep maps each step that warned of a retry to the reason for it, or to "" if no signature knows the reason.
func (r *Record) retriesByStep() map[string]string {
	retried := map[string]string{}
	for _, w := range r.warnings {
		if !retryWarnings.Matches(w.text) {
			continue
		}
		why := retried[w.step]
		if s := recognise(w.text); s != nil {
			why = s.Summary
			if code := errorCode().FindString(w.text); code != "" {
				why += " (" + code + ")"
			}
		}
		retried[w.step] = why
	}
	return retried
}
