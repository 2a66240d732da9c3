package job

import (
	"baton/internal/base/logs"
	"baton/internal/engine/result"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

// GitHub's limits on annotations.
const (
	maxAnnotationsPerKind = 10
	maxAnnotationsPerJob  = 50
	maxAnnotationLength   = 4096
)

// How much of a failed step's output is kept as evidence.
const (
	evidenceLines = 12
	evidenceWidth = 400
)

// record is a step as users see it. The steps of a composite action share their caller's.
type record struct {
	result.Step
	runner *runner
	stepID string

	// mu guards against children that write after their step has ended.
	mu          sync.Mutex
	tail        logs.Tail
	annotations map[result.Severity]int
	// tolerated holds the last line of each step within it whose failure continue-on-error tolerated.
	tolerated []string
}

func (r *runner) newRecord(stepID string) *record {
	r.mu.Lock()
	defer r.mu.Unlock()
	step := result.Step{Number: len(r.report.Steps) + 1}
	r.report.Steps = append(r.report.Steps, step)
	return &record{Step: step, runner: r, stepID: stepID, annotations: map[result.Severity]int{}}
}

func (rec *record) begin(background bool) {
	rec.Started = time.Now()
	rec.Background = background
	rec.runner.observer.Step(rec.Step)
	rec.runner.log(rec.Number, logs.StepMarker, rec.Name)
}

func (rec *record) end(outcome, conclusion result.Conclusion, fault *result.Fault) {
	rec.Outcome = outcome
	rec.Conclusion = conclusion
	if !rec.Started.IsZero() {
		rec.Ended = time.Now()
	}
	if fault != nil && fault.ExitCode != nil {
		rec.ExitCode = fault.ExitCode
	} else if outcome == result.Success {
		rec.ExitCode = new(0)
	}
	r := rec.runner
	rec.mu.Lock()
	r.comparison.endStep(rec.Number, rec.tail.Bytes())
	rec.mu.Unlock()
	r.mu.Lock()
	r.report.Steps[rec.Number-1] = rec.Step
	r.mu.Unlock()
	r.observer.Step(rec.Step)
}

// write logs lines of the step's output.
func (rec *record) write(lines []byte) {
	if len(lines) == 0 {
		return
	}
	lines = rec.runner.hide(lines)
	rec.mu.Lock()
	rec.tail.Add(lines)
	rec.mu.Unlock()
	rec.runner.emit(rec.Number, lines)
}

// say logs a message as part of the step's output.
func (rec *record) say(marker, text string) { rec.write(asLines(marker, text)) }

// progress matches a progress bar, of whose many states only the last is evidence.
var progress = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\d%(\s*$|\s*\||\s+\()|\d ?(it|[kMG]i?B)/s\b`)
})

func (rec *record) lastLines() []string {
	rec.mu.Lock()
	tail := logs.Plain(string(rec.tail.Bytes()))
	rec.mu.Unlock()
	var lines []string
	for _, line := range slices.Backward(strings.Split(tail, "\n")) {
		redrawn := len(lines) > 0 && progress().MatchString(line) && progress().MatchString(lines[len(lines)-1])
		if line, shown := logs.Readable(line); shown && !redrawn && strings.TrimSpace(line) != "" && len(lines) < evidenceLines {
			lines = append(lines, shorten(line, evidenceWidth))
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
	r := rec.runner
	// Masked before it is cut, or the cut could leave part of a secret.
	a.Message = shorten(r.hideText(a.Message), maxAnnotationLength)
	a.Step = rec.Number
	r.mu.Lock()
	defer r.mu.Unlock()
	rec.annotations[a.Severity]++
	if rec.annotations[a.Severity] <= maxAnnotationsPerKind && len(r.report.Annotations) < maxAnnotationsPerJob {
		r.report.Annotations = append(r.report.Annotations, a)
	}
}

// report logs a message and keeps it as an annotation.
func (rec *record) report(severity result.Severity, message string) {
	rec.say(markerOf(severity), message)
	rec.annotate(result.Annotation{Severity: severity, Message: message})
}

func markerOf(severity result.Severity) string {
	return map[result.Severity]string{
		result.Error:   logs.ErrorMarker,
		result.Warning: logs.WarningMarker,
		result.Notice:  logs.NoticeMarker,
	}[severity]
}
