// Package logs defines a job's log and writes it to disk.
//
// Each line on disk is "<time> <step> <text>": an RFC 3339 time in UTC with
// microseconds, the step's number (0 for the job itself), and masked text.
package logs

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strconv"
	"sync"
	"time"
)

// Markers start the lines that Baton writes, or rewrites from workflow commands.
const (
	StepMarker     = "##[step]"
	GroupMarker    = "##[group]"
	EndGroupMarker = "##[endgroup]"
	DebugMarker    = "##[debug]"
	NoticeMarker   = "##[notice]"
	WarningMarker  = "##[warning]"
	ErrorMarker    = "##[error]"
)

// MaxSize is how much of one job's log is kept on disk, besides its last lines.
const MaxSize = 4 << 30

const timeLayout = "2006-01-02T15:04:05.000000Z"

// File appends to a job's log. It is safe for concurrent use.
type File struct {
	mu   sync.Mutex
	file io.WriteCloser
	// room is how many more bytes may be written. After that, lines are counted in dropped, and go to tail.
	room    int64
	dropped int64
	tail    Tail
	buffer  []byte
	// err is the first failure to write.
	err error
}

// Create starts a log that keeps limit bytes, and then only its last lines.
func Create(path string, limit int64) (*File, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	return Over(file, limit), nil
}

// Over is like Create, but writes the log to w. Each write holds whole lines.
func Over(w io.WriteCloser, limit int64) *File { return &File{file: w, room: limit} }

// Stamp appends lines to out in their stored form, each after the time and the step's number.
func Stamp(out []byte, at time.Time, step int, lines []byte) []byte {
	var space [48]byte // The prefix fits in here, so it is not allocated.
	prefix := at.UTC().AppendFormat(space[:0], timeLayout)
	prefix = append(prefix, ' ')
	prefix = strconv.AppendInt(prefix, int64(step), 10)
	prefix = append(prefix, ' ')
	return AppendPrefixed(out, prefix, lines)
}

// Append writes lines that each end in LF. Close reports a failure.
func (f *File) Append(step int, lines []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.room <= 0 {
		f.dropped += int64(len(lines))
		f.tail.Add(lines)
		return
	}
	f.write(step, lines)
}

func (f *File) write(step int, lines []byte) {
	f.buffer = Stamp(f.buffer[:0], time.Now(), step, lines)
	f.room -= int64(len(f.buffer))
	if f.err == nil {
		_, f.err = f.file.Write(f.buffer)
	}
}

// Close ends the log, and returns the first failure to write it.
func (f *File) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.dropped > 0 {
		const warning = WarningMarker + "The log reached its size limit. Of the %d bytes after it, only the last lines follow.\n"
		f.write(0, fmt.Appendf(nil, warning, f.dropped))
		f.write(0, f.tail.Bytes())
	}
	if err := f.file.Close(); f.err == nil {
		return err
	}
	return f.err
}

// AppendPrefixed appends lines to out, each after prefix.
func AppendPrefixed(out, prefix, lines []byte) []byte {
	for line := range bytes.Lines(lines) {
		out = append(append(out, prefix...), line...)
	}
	return out
}
