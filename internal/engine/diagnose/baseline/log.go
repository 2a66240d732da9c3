package baseline

import (
	"baton/internal/engine/diagnose/logline"
	"baton/internal/engine/result"
	"bytes"
	"slices"
	"strings"
)

// maxMasks bounds the values that one log may ask to have masked.
const maxMasks = 1000

// Log reads one job's finished log, of any size, in bounded memory. That may be a plain log, one
// from GitHub or Baton, or the job's part of what `gh run view --log` prints.
type Log struct {
	lines    *logline.Splitter
	recorder *recorder
	// onlyFacts is set for the log of a failure, whose shapes nobody needs.
	onlyFacts bool
	// step counts the steps of a log that does not number them. StepName is what gh calls the present one.
	step     int
	stepName string
	// numbered is set if each line has its step's number, and inScript within GitHub's echo of a step's script and environment.
	numbered bool
	inScript bool
	masks    []string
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

// BeginStep is for a log that comes in one piece for each step. The step's name does not matter.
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

// holdsSecret knows the values that the job asked to have masked, which a log that no runner has read still holds.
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
	if len(stamp) == len("2006-01-02T15:04:05.000000Z") && (l.numbered || number == 1) {
		if step, rest := logline.CutStep(text); step >= 0 {
			l.numbered = true
			l.step = step
			text = rest
		}
	}
	if !l.numbered {
		l.followSteps(text)
	}
	switch {
	case l.inScript:
		// A script may hold the text of an error that it did not print.
	case logline.HasPrefix(text, "::add-mask::"):
		l.addMask(text[len("::add-mask::"):])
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
	case logline.HasPrefix(text, "##[step]"), logline.HasPrefix(text, "Post job cleanup."), logline.HasPrefix(text, "Cleaning up orphan processes"):
		l.beginStep()
	case logline.HasPrefix(text, "##["):
		l.inScript = false
	}
}

func (l *Log) addMask(value []byte) {
	secret := string(bytes.TrimSpace(value))
	if secret != "" && len(l.masks) < maxMasks && !slices.Contains(l.masks, secret) {
		l.masks = append(l.masks, secret)
	}
}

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
