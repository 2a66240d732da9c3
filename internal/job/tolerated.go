package job

import (
	"baton/internal/base/logs"
	"baton/internal/engine/result"
	"bytes"
	"io"
	"slices"
	"strings"
)

// The steps of a composite action share one number and one log. This file keeps what
// a tolerated one has said from being taken for the reason of a later one.

func (r *runner) countAnnotations() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.report.Annotations)
}

// tolerate sets aside the errors and the output of a stage whose failure continue-on-error has tolerated.
func (s *stage) tolerate() {
	s.tolerateAnnotations()
	for f := s.frame; f != nil; f = f.enclosing {
		if f.fault != nil {
			return // The output so far holds a failure that does count.
		}
	}
	message := strings.TrimRight(s.hideText(describe(s.fault)), "\r\n")
	lastLine := message[strings.LastIndexAny(message, "\r\n")+1:]

	s.record.mu.Lock()
	defer s.record.mu.Unlock()
	s.record.tail = logs.Tail{}
	s.record.tolerated = append(s.record.tolerated, lastLine)
}

func (s *stage) tolerateAnnotations() {
	s.mu.Lock()
	defer s.mu.Unlock()
	own := s.report.Annotations[s.earlierAnnotations:]
	for i, a := range own {
		if a.Step == s.record.Number && a.Severity == result.Error {
			own[i].Tolerated = true
		}
	}
}

// replay writes the job's log, with empty lines for the step's output up to its last tolerated failure.
func (s *stage) replay(to io.Writer) {
	s.record.mu.Lock()
	ends := slices.Clone(s.record.tolerated)
	s.record.mu.Unlock()
	s.observer.Replay(&blanker{to: to, step: s.record.Number, ends: ends})
}

// blanker empties a step's lines until it has seen each of some ends. It keeps the number of every line.
type blanker struct {
	to   io.Writer
	step int
	ends []string
	// line is the start of one whose end has not come yet.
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
