// Package logs defines a job's log and writes it to disk.
//
// Each line on disk is "<time> <step> <text>": an RFC 3339 time in UTC with
// microseconds, the step's number (0 for the job itself), and masked text.
package logs

import (
	"bytes"
	"cmp"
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
	mu      sync.Mutex
	file    io.WriteCloser
	room    int64
	dropped int64
	tail    Tail
	buffer  []byte
	err     error
}

// Create starts a log that keeps limit bytes, and then only its last lines.
func Create(path string, limit int64) (*File, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	return Over(file, limit), nil
}

// Over is Create for any writer. Each write holds whole lines.
func Over(w io.WriteCloser, limit int64) *File { return &File{file: w, room: limit} }

// Stamp appends lines to out as they are stored.
func Stamp(out []byte, at time.Time, step int, lines []byte) []byte {
	var space [48]byte
	prefix := append(at.UTC().AppendFormat(space[:0], timeLayout), ' ')
	return AppendPrefixed(out, append(strconv.AppendInt(prefix, int64(step), 10), ' '), lines)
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
		f.write(0, fmt.Appendf(nil, "%sThe log reached its size limit. Of the %d bytes after it, only the last lines follow.\n", WarningMarker, f.dropped))
		f.write(0, f.tail.Bytes())
	}
	closeErr := f.file.Close()
	return cmp.Or(f.err, closeErr)
}

// AppendPrefixed appends lines to out, each after prefix.
func AppendPrefixed(out, prefix, lines []byte) []byte {
	for line := range bytes.Lines(lines) {
		out = append(append(out, prefix...), line...)
	}
	return out
}

const tailSize = 16 << 10

// Tail keeps the end of a stream of lines. The zero value is ready.
type Tail struct {
	kept []byte
}

// Add takes lines that each end in LF.
func (t *Tail) Add(lines []byte) {
	if len(lines) > tailSize {
		t.kept = t.kept[:0]
		lines = lastLines(lines)
	} else if len(t.kept) > 2*tailSize {
		t.kept = append(t.kept[:0], lastLines(t.kept)...)
	}
	t.kept = append(t.kept, lines...)
}

// Bytes returns the kept lines.
func (t *Tail) Bytes() []byte { return t.kept }

// lastLines returns the whole lines in the last tailSize bytes, or the end of one longer line.
func lastLines(lines []byte) []byte {
	lines = lines[len(lines)-tailSize:]
	if start := bytes.IndexByte(lines, '\n') + 1; start < len(lines) {
		return lines[start:]
	}
	return lines
}
