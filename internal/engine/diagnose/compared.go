package diagnose

import (
	"baton/internal/engine/diagnose/baseline"
	"bufio"
	"io"
	"sync"
)

// pieceSize is large enough for a piece of a log to be worth a goroutine.
const pieceSize = 512 << 10

// ComparedLog reads one job's log for diagnosis. If the job's record has a pass, it also finds what has changed since.
type ComparedLog struct {
	record    *Record
	diagnosis *Log
	// facts and pending are nil if there is no pass.
	facts   *baseline.Log
	pending *bufio.Writer
}

// NewComparedLog returns a reader that fills a record.
func NewComparedLog(record *Record, own []Signature) *ComparedLog {
	l := &ComparedLog{record: record, diagnosis: NewLog(record, own)}
	if record.Passed != nil {
		l.facts = baseline.NewFailedLog()
		l.pending = bufio.NewWriterSize(sideBySide{l.facts, l.diagnosis}, pieceSize)
	}
	return l
}

// Write takes the next piece of the log. It never fails.
func (l *ComparedLog) Write(p []byte) (int, error) {
	if l.facts != nil {
		return l.pending.Write(p)
	}
	return l.diagnosis.Write(p)
}

// BeginStep starts the next step of a log that comes in one piece for each step.
func (l *ComparedLog) BeginStep(name string) {
	if l.facts != nil {
		_ = l.pending.Flush() // Neither reader fails.
		l.facts.BeginStep(name)
	}
	l.diagnosis.BeginStep(name)
}

// Close returns the record, and those of any other jobs that the text named.
func (l *ComparedLog) Close() []*Record {
	if l.facts != nil {
		_ = l.pending.Flush() // Neither reader fails.
		l.record.Changes = l.facts.ChangesSince(l.record.Passed)
	}
	return l.diagnosis.Close()
}

// sideBySide has two writers take each piece at the same time. The first must not fail.
type sideBySide struct{ first, second io.Writer }

func (s sideBySide) Write(p []byte) (int, error) {
	var writing sync.WaitGroup
	defer writing.Wait()
	writing.Go(func() { _, _ = s.first.Write(p) })
	return s.second.Write(p)
}
