package job

import (
	"baton/internal/base/logs"
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

// GitHub's limits on a step's annotations.
const (
	maxAnnotationsPerKind = 10
	maxAnnotationLength   = 4096
)

// How much of a failed step's output is kept as evidence.
const (
	evidenceLines = 12
	evidenceWidth = 400
)

// record is a step as users see it. The steps of a composite action share the record of the step that uses it.
type record struct {
	step   result.Step
	stepID string
	log    *jobLog
	job    *reporter

	// mu guards the fields below against children that write after their step has ended.
	mu   sync.Mutex
	tail logs.Tail
	// annotations counts the step's annotations of each severity.
	annotations map[result.Severity]int
	// tolerated holds the last line of each step within this one whose failure continue-on-error tolerated.
	tolerated []string
}

func (rec *record) begin(background bool) {
	rec.step.Started = time.Now()
	rec.step.Background = background
	rec.log.observer.Step(rec.step)
	rec.aside(logs.StepMarker, rec.step.Name)
}

func (rec *record) end(outcome, conclusion result.Conclusion, fault *result.Fault) {
	rec.step.Outcome = outcome
	rec.step.Conclusion = conclusion
	if !rec.step.Started.IsZero() {
		rec.step.Ended = time.Now()
	}
	if fault != nil && fault.ExitCode != nil {
		rec.step.ExitCode = fault.ExitCode
	} else if outcome == result.Success {
		rec.step.ExitCode = new(0)
	}

	rec.mu.Lock()
	rec.log.comparison.endStep(rec.step.Number, rec.tail.Bytes())
	rec.mu.Unlock()
	rec.job.update(func(job *result.Job) { job.Steps[rec.step.Number-1] = rec.step })
	rec.log.observer.Step(rec.step)
}

// measure adds a process's usage to the step's.
func (rec *record) measure(exit sandbox.Exit) {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	rec.step.Usage = rec.step.Usage.Then(exit.Usage)
	rec.step.Samples = result.Thin(append(rec.step.Samples, exit.Samples...))
}

// addSummary adds what a stage wrote to GITHUB_STEP_SUMMARY.
func (rec *record) addSummary(text string) error {
	if err := rec.job.countSummary(); err != nil {
		return err
	}
	rec.step.Summary += rec.hideText(text)
	return nil
}

func (rec *record) hideText(text string) string { return rec.log.secrets.hideText(text) }

// write masks and logs lines of the step's output.
func (rec *record) write(lines []byte) {
	if len(lines) == 0 {
		return
	}
	lines = rec.log.secrets.hide(lines)
	rec.mu.Lock()
	rec.tail.Add(lines)
	rec.mu.Unlock()
	rec.log.emit(rec.step.Number, lines)
}

// say logs a message as part of the step's output.
func (rec *record) say(marker, text string) { rec.write(asLines(marker, text)) }

// aside logs a message under the step's number. Unlike the step's output, it never becomes evidence.
func (rec *record) aside(marker, text string) { rec.log.say(rec.step.Number, marker, text) }

// progressBar matches a line of a progress bar. Of its many states, only the last is evidence.
var progressBar = sync.OnceValue(func() *regexp.Regexp {
	const (
		percentage = `\d%(\s*$|\s*\||\s+\()` // as in "42%", "42%|###" and "42% (21/50)"
		rate       = `\d ?(it|[kMG]i?B)/s\b` // as in "12it/s" and "3.4 MiB/s"
	)
	return regexp.MustCompile(percentage + "|" + rate)
})

// lastLines returns the end of the step's output, as evidence of its failure.
func (rec *record) lastLines() []string {
	rec.mu.Lock()
	tail := logs.Plain(string(rec.tail.Bytes()))
	rec.mu.Unlock()

	var lines []string
	for _, line := range slices.Backward(strings.Split(tail, "\n")) {
		if len(lines) == evidenceLines {
			break
		}
		redrawn := len(lines) > 0 && progressBar().MatchString(line) && progressBar().MatchString(lines[len(lines)-1])
		text, shown := logs.Readable(line)
		if shown && !redrawn && strings.TrimSpace(text) != "" {
			lines = append(lines, shorten(text, evidenceWidth))
		}
	}
	slices.Reverse(lines)
	return lines
}

func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "..."
}

// annotate keeps an annotation, within GitHub's limits.
func (rec *record) annotate(a result.Annotation) {
	// The message is masked before it is cut, or the cut could leave part of a secret.
	a.Message = shorten(rec.hideText(a.Message), maxAnnotationLength)
	a.Title = shorten(rec.hideText(a.Title), maxAnnotationLength)
	a.File = shorten(rec.hideText(a.File), maxAnnotationLength)
	a.Step = rec.step.Number

	rec.mu.Lock()
	defer rec.mu.Unlock()
	rec.annotations[a.Severity]++
	if rec.annotations[a.Severity] <= maxAnnotationsPerKind {
		rec.job.addAnnotation(a)
	}
}

// report logs a message and keeps it as an annotation.
func (rec *record) report(severity result.Severity, message string) {
	rec.say(markerOf(severity), message)
	rec.annotate(result.Annotation{Severity: severity, Message: message})
}

// markerOf returns the log marker of a severity, or "" for a severity that does not exist.
func markerOf(severity result.Severity) string {
	switch severity {
	case result.Error:
		return logs.ErrorMarker
	case result.Warning:
		return logs.WarningMarker
	case result.Notice:
		return logs.NoticeMarker
	}
	return ""
}
