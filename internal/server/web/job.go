package web

import (
	"baton/internal/base/logs"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"baton/internal/server/runs/store"
	"bytes"
	"context"
	"fmt"
)

// shownJob is a job, with the try of it that its page shows.
type shownJob struct {
	report.Job
	run *shownRun
	// try counts from 1. It is 0 for a job that no runner has had, and then there is no log.
	try int
	log logReader
	// stream passes on the whole log, in blocks that a logs.Stripper takes.
	stream func(ctx context.Context, emit func(block []byte) error) error
	// growing says that the try has not ended, so that its log may get more lines.
	growing bool
	// logSize and summaries are known only on a server.
	logSize   int64
	summaries []store.Summary
}

// url returns the address of the job's page, or of a path below it, for the try that is shown.
func (j *shownJob) url(path string) string {
	return fmt.Sprintf("%s%s?try=%d", j.run.jobURL(&j.Job), path, j.try)
}

// lineURL leads to a line of a job's log. The job's address must end in "?" or "&".
func lineURL(job string, line int64) string { return fmt.Sprintf("%sline=%d#L%[2]d", job, line) }

// lineURL leads to a line of the log that is shown.
func (j *shownJob) lineURL(line int64) string { return lineURL(j.url("")+"&", line) }

// firstError returns the first error of the step at fault or, in a job that has no fault, the first of any step.
func (j *shownJob) firstError() string {
	annotations := j.Annotations
	if j.Fault != nil {
		annotations = j.Reasons()
	}
	for _, a := range annotations {
		if a.Severity == result.Error {
			return subject(a.Message)
		}
	}
	return ""
}

// cause returns the cause of the job's fault, and says so if that is only likely.
func (j *shownJob) cause() string {
	if j.Fault.Likely {
		return string(j.Fault.Cause) + " (likely)"
	}
	return string(j.Fault.Cause)
}

// why returns the message of the job's fault. If that is only an exit code, it adds what the job said itself.
func (j *shownJob) why() string {
	const maxSaid = 200
	said := j.firstError()
	if len(j.Fault.Errors) > 0 {
		said = j.Fault.Errors[0].Detail()
	}
	if j.Fault.ExitCode == nil || j.Fault.Cause != result.CauseCode || said == "" || said == j.Fault.Message {
		return j.Fault.Message
	}
	return j.Fault.Message + " " + fit(said, maxSaid)
}

func stepLabel(step result.Step) string {
	label := fmt.Sprint(step.Number, ". ", step.Name)
	if step.Background {
		return label + " (background)"
	}
	return label
}

// target returns the line that a page opens at, and whether to mark it.
// That is the start of the step or the line that was asked for, or else the error, or else the end of a job that is running.
func (j *shownJob) target(p *page) (line int64, marked bool, err error) {
	wantsEnd := p.query("line") == "end"
	switch {
	case p.number("step") > 0:
		line, err = j.firstLineOfStep(p.ctx, p.number("step"))
		return line, true, err
	case p.number("line") > 0:
		line = p.number("line")
		marked = true
	case !wantsEnd && j.Fault != nil && j.Fault.LogLine > 0:
		line = j.Fault.LogLine
		marked = true
	case !wantsEnd && !j.growing && j.hasErrorLine():
		line, err = j.errorLine(p.ctx)
		return line, true, err
	case wantsEnd || j.growing || j.Fault != nil:
		line = endOfLog
	}

	last, err := j.lastLine(p.ctx)
	if err != nil {
		return 0, false, err
	}
	return min(line, last), marked, nil
}

func (j *shownJob) firstLineOfStep(ctx context.Context, step int64) (int64, error) {
	stampEnd := fmt.Appendf(nil, "Z %d ", step) // A stored line starts with its time in UTC and the number of its step.
	mayHaveStep := func(block []byte) bool { return bytes.Contains(block, stampEnd) }
	var found int64
	err := j.scan(ctx, 1, mayHaveStep, func(number int64, stored []byte) bool {
		found = number
		stamp := stored[:len(stored)-len(logs.Text(stored))]
		return !bytes.HasSuffix(stamp, stampEnd)
	})
	return found, err
}

// hasErrorLine reports whether the log has a line that is marked as the job's error.
// A step that fails without a word still has the line with its exit code.
func (j *shownJob) hasErrorLine() bool {
	return j.firstError() != "" || j.FailedStep() > 0 && j.Fault.Cause == result.CauseCode
}

// errorLine finds the first line that is marked as an error, within the step at fault if there is one.
func (j *shownJob) errorLine(ctx context.Context) (int64, error) {
	step := j.FailedStep()
	var found int64
	err := j.scan(ctx, 1, hasMarker, func(number int64, stored []byte) bool {
		found = number
		elsewhere := step > 0 && logs.StepOf(stored) != step
		return elsewhere || !bytes.HasPrefix(logs.Text(stored), []byte(logs.ErrorMarker))
	})
	return found, err
}

// logView is the window of the log with which a job's page starts.
type logView struct {
	lines  []logLine
	target int64
	marked bool
}

func showJob(p *page, job *shownJob) error {
	if p.isRefresh() { // The page's script keeps the log that it has.
		return p.show(jobPage(p, job, logView{}))
	}

	target, marked, err := job.target(p)
	if err != nil {
		return err
	}
	if err := p.takeTurn(p.turns.logs); err != nil {
		return err
	}
	from := max(target-linesAbove, 1)
	lines, err := job.window(p.ctx, from, from+windowLines-1)
	if err != nil {
		return err
	}
	return p.show(jobPage(p, job, logView{lines: lines, target: target, marked: marked}))
}
