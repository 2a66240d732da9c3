package job

import (
	"baton/internal/base/logs"
	"baton/internal/engine/result"
	"bytes"
	"io"
	"slices"
	"strings"
)

// The steps of a composite action share one number and one log. The code in this file keeps
// the output of a tolerated step from being taken for the reason why a later step failed.

// setAsideFailure sets aside the errors and the output of a stage whose failure continue-on-error has tolerated.
func setAsideFailure(s *stage, report *reporter) {
	report.update(func(job *result.Job) {
		recent := job.Annotations[s.earlierAnnotations:]
		for i, a := range recent {
			if a.Step == s.record.step.Number && a.Severity == result.Error {
				recent[i].Tolerated = true
			}
		}
	})
	for f := s.frame; f != nil; f = f.enclosing {
		if f.fault != nil {
			return // The output so far holds a failure that does count.
		}
	}
	message := strings.TrimRight(s.record.hideText(describe(s.fault)), "\r\n")
	lastLine := message[strings.LastIndexAny(message, "\r\n")+1:]
	s.record.forgetOutput(lastLine)
}

// forgetOutput keeps the step's output so far, which ends with lastLine, from being used as evidence.
func (rec *record) forgetOutput(lastLine string) {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	rec.tail = logs.Tail{}
	rec.tolerated = append(rec.tolerated, lastLine)
}

// replay writes the job's log, with empty lines for the step's output up to its last tolerated failure.
func (rec *record) replay(to io.Writer) {
	rec.mu.Lock()
	ends := slices.Clone(rec.tolerated)
	rec.mu.Unlock()
	rec.log.observer.Replay(&blanker{to: to, step: rec.step.Number, ends: ends})
}

// blanker passes on a log, and empties one step's lines until it has seen each of ends. Every line keeps its number.
type blanker struct {
	to   io.Writer
	step int
	// ends holds the last lines of the tolerated failures that have not been seen yet.
	ends []string
	// line holds the start of a line whose end has not been written yet.
	line []byte
}

func (b *blanker) Write(p []byte) (int, error) {
	rest := p
	for len(b.ends) > 0 {
		piece, after, complete := bytes.Cut(rest, []byte("\n"))
		b.line = append(b.line, piece...)
		if !complete {
			return len(p), nil
		}
		if _, err := b.to.Write(append(b.filter(b.line), '\n')); err != nil {
			return 0, err
		}
		b.line = b.line[:0]
		rest = after
	}
	if _, err := b.to.Write(rest); err != nil {
		return 0, err
	}
	return len(p), nil
}

// filter returns a stored line, without its text if that belongs to a tolerated failure.
func (b *blanker) filter(line []byte) []byte {
	text := logs.Text(line)
	if logs.StepOf(line) != b.step || bytes.HasPrefix(text, []byte(logs.StepMarker)) {
		return line
	}
	if bytes.HasSuffix(text, []byte(b.ends[0])) {
		b.ends = b.ends[1:]
	}
	return line[:len(line)-len(text)]
}
