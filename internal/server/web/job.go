package web

import (
	"baton/internal/base/logs"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"bytes"
	"cmp"
	"fmt"
	"math"
)

type shownJob struct {
	report.Job
	run *shownRun
	// try is the one that is shown, from 1. With 0 there is no log.
	try     int
	log     logReader
	growing bool
}

func (j *shownJob) url(path string) string {
	return fmt.Sprintf("%s%s?try=%d", j.run.jobURL(&j.Job), path, j.try)
}

// lineURL takes an address that is ready for another parameter.
func lineURL(job string, line int64) string { return fmt.Sprintf("%sline=%d#L%[2]d", job, line) }

// firstError is the first of the step at fault or, in a job that has no fault, the first of any step.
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

// why adds to an exit code what the job said itself.
func (j *shownJob) why() string {
	said := j.firstError()
	if len(j.Fault.Errors) > 0 {
		said = j.Fault.Errors[0].Detail()
	}
	if j.Fault.ExitCode == nil || j.Fault.Cause != result.CauseCode || said == "" || said == j.Fault.Message {
		return j.Fault.Message
	}
	return j.Fault.Message + " " + fit(said, 200)
}

// target is the line that a page opens at: the one asked for, the start of a step, the error, or the end of a running job.
func (j *shownJob) target(p *page) (line int64, marked bool, err error) {
	switch {
	case p.number("step") > 0:
		step := fmt.Appendf(nil, "Z %d ", p.number("step"))
		err = j.scan(p.ctx, 1, func(block []byte) bool {
			return bytes.Contains(block, step)
		}, func(number int64, text []byte) bool {
			line = number
			return !bytes.HasSuffix(text[:len(text)-len(logs.Text(text))], step)
		})
		return line, true, err
	case p.number("line") > 0:
		line = p.number("line")
		marked = true
	case j.Fault != nil && j.Fault.LogLine > 0 && p.query("line") != "end":
		line = j.Fault.LogLine
		marked = true
	case j.hasErrorLine() && p.query("line") != "end" && !j.growing:
		line, err = j.errorLine(p)
		return line, true, err
	case j.Fault != nil || j.growing || p.query("line") == "end":
		line = math.MaxInt64
	}
	last, err := j.lastLine(p.ctx)
	return min(line, last), marked, err
}

// hasErrorLine reports whether the log has a line that is marked as the job's error. A step that fails without a word still has that of its exit code.
func (j *shownJob) hasErrorLine() bool {
	return j.firstError() != "" || j.FailedStep() > 0 && j.Fault.Cause == result.CauseCode
}

// errorLine finds the first line that is marked as an error, within the step at fault if there is one.
func (j *shownJob) errorLine(p *page) (int64, error) {
	step := j.FailedStep()
	var line int64
	err := j.scan(p.ctx, 1, hasMarker, func(number int64, text []byte) bool {
		line = number
		elsewhere := step > 0 && logs.StepOf(text) != step
		return elsewhere || !bytes.HasPrefix(logs.Text(text), []byte(logs.ErrorMarker))
	})
	return line, err
}

// logView is the window with which a job's page starts.
type logView struct {
	lines  []logLine
	target int64
	marked bool
}

func showJob(p *page, job *shownJob) error {
	var v logView
	var targetErr, err error
	if p.r.Header.Get("Baton-Refresh") == "" { // the script keeps the log that it has
		v.target, v.marked, targetErr = job.target(p)
		from := max(v.target-linesAbove, 1)
		v.lines, err = job.window(p.ctx, from, from+windowLines-1)
	}
	return p.show(jobPage(p, job, v), cmp.Or(targetErr, err))
}
