package ui

import (
	"baton/internal/engine/report"
	"baton/internal/local/runstore"
	"bytes"
	"slices"
	"sync"
)

// markSpacing is about how many bytes of a log lie between two marks.
const markSpacing = 1 << 20

func (m *machine) ReadLog(try report.Try, line int64, emit func(first int64, block []byte) error) error {
	log := logID{path: try.Log, started: try.Started.UnixNano()}
	at := m.lines.before(log, line)
	_, err := runstore.ReadLog(try, at.offset, func(block []byte) error {
		m.lines.note(log, at)
		first := at.line
		at.line += int64(bytes.Count(block, []byte("\n")))
		at.offset += int64(len(block))
		return emit(first, block)
	})
	return err
}

// logID names a try's log. The path alone does not, since run numbers start again when a home is emptied.
type logID struct {
	path    string
	started int64
}

// mark is where a line begins in a log. Lines count from 1.
type mark struct {
	line   int64
	offset int64
}

// lineIndex remembers places in the logs that have been read. Without it, a page that follows a long log
// would read all of that several times a second. The zero value is ready, and safe for concurrent use.
type lineIndex struct {
	mu sync.Mutex
	// marks are in the order of their lines. A short log has none.
	marks map[logID][]mark
}

// before returns the last known place at or before a line.
func (x *lineIndex) before(log logID, line int64) mark {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, known := range slices.Backward(x.marks[log]) {
		if known.line <= line {
			return known
		}
	}
	return mark{line: 1}
}

// note remembers a place, if it lies far enough beyond the last one.
func (x *lineIndex) note(log logID, at mark) {
	x.mu.Lock()
	defer x.mu.Unlock()
	var last mark
	if known := x.marks[log]; len(known) > 0 {
		last = known[len(known)-1]
	}
	if at.offset < last.offset+markSpacing {
		return
	}
	if x.marks == nil {
		x.marks = map[logID][]mark{}
	}
	x.marks[log] = append(x.marks[log], at)
}
