package baseline

import (
	"baton/internal/engine/diagnose/logline"
	"baton/internal/engine/result"
	"slices"
	"strings"
)

// Log reads one job's finished log, of any size, in bounded memory. That may be a plain log, one
// from GitHub or Baton, or the job's part of what `gh run view --log` prints.
type Log struct {
	lines    *logline.Splitter
	recorder *recorder
	// onlyFacts is set for the log of a failure, whose shapes nobody needs.
	onlyFacts bool
	// step is the number of the present step. If the log does not number its steps, they are counted here.
	step int
	// stepName is what gh calls the present step.
	stepName  string
	numbering logline.Numbering
	// inScript is set within GitHub's echo of a step's script and environment.
	inScript bool
	masks    logline.Masks
}

// NewLog returns a reader for the log of a job that passed.
func NewLog() *Log {
	l := &Log{recorder: newRecorder()}
	l.recorder.errorsFail = true
	l.lines = logline.NewSplitter(l.readLine)
	return l
}

// NewFailedLog returns a reader for the log of a job that failed. It is faster, and serves only for ChangesSince.
func NewFailedLog() *Log {
	l := NewLog()
	l.onlyFacts = true
	return l
}

// Write takes the next piece of the log. It never fails.
func (l *Log) Write(p []byte) (int, error) { return l.lines.Write(p) }

// BeginStep starts the next step of a log that comes in one piece for each step. The step's name does not matter.
func (l *Log) BeginStep(string) {
	l.lines.Flush()
	l.beginStep()
}

// Sketch ends the log, and returns what is kept of it.
func (l *Log) Sketch() *Sketch {
	l.lines.Flush()
	return l.recorder.sketch(l.holdsSecret)
}

// ChangesSince ends the log, and returns what it shows to be different from a pass, which may be nil.
func (l *Log) ChangesSince(passed *Sketch) []result.Change {
	l.lines.Flush()
	return l.recorder.facts.changesSince(passed, l.holdsSecret)
}

// holdsSecret reports whether a text has a value that the job asked to have masked, or is a long part of such a value.
func (l *Log) holdsSecret(text string) bool {
	const tellingLength = 8
	return slices.ContainsFunc(l.masks, func(secret string) bool {
		return strings.Contains(text, secret) || len(text) >= tellingLength && strings.Contains(secret, text)
	})
}

func (l *Log) beginStep() {
	l.recorder.endStep(l.step)
	l.step++
	l.inScript = false
}

func (l *Log) readLine(text []byte, number int64) {
	stamp, text := logline.CutTime(text)
	if stamp == nil {
		text = l.cutNames(text)
	}
	step, text := l.numbering.CutStep(stamp, text, number)
	if step >= 0 {
		l.step = step
	}
	if !l.numbering.IsNumbered() {
		l.followSteps(text)
	}

	switch {
	case l.inScript:
		// A script may hold the text of an error that it did not print.
	case logline.HasPrefix(text, logline.AddMask):
		l.masks.Add(text)
	case l.onlyFacts:
		_, text = logline.CutMarker(text)
		l.recorder.facts.read(logline.Unwrap(text))
	default:
		l.recorder.add(l.step, text)
	}
}

// followSteps finds where the steps of a log without numbers begin.
func (l *Log) followSteps(text []byte) {
	switch {
	case logline.HasPrefix(text, "##[group]Run "):
		l.beginStep()
		l.inScript = true
	case logline.HasPrefix(text, "##[step]"),
		logline.HasPrefix(text, logline.PostJobCleanup),
		logline.HasPrefix(text, logline.FinalCleanup):
		l.beginStep()
	case logline.HasPrefix(text, "##["):
		l.inScript = false
	}
}

// cutNames reads a line as gh prints it, and moves on to the step that it names.
func (l *Log) cutNames(text []byte) []byte {
	names, rest, found := logline.CutNames(text)
	if !found {
		return text
	}
	if string(names.Step) != l.stepName {
		l.stepName = string(names.Step)
		l.beginStep()
	}
	return rest
}
