package logs

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"strconv"
)

// blockSize is how much a Reader reads at once, until it meets a longer line.
const blockSize = 128 << 10

// Reader follows log files. It owns one buffer, so it serves one goroutine. The zero value is ready.
type Reader struct{ buffer []byte }

// Follow passes on the whole lines between offset and the file's present end, in blocks, and returns the next offset.
func (r *Reader) Follow(file *os.File, offset int64, emit func(block []byte) error) (int64, error) {
	info, err := file.Stat()
	if err != nil {
		return offset, err
	}
	if r.buffer == nil {
		r.buffer = make([]byte, blockSize)
	}
	for offset < info.Size() {
		n, err := file.ReadAt(r.buffer, offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return offset, err
		}
		end := bytes.LastIndexByte(r.buffer[:n], '\n') + 1
		switch {
		case end > 0:
			if err := emit(r.buffer[:end]); err != nil {
				return offset, err
			}
			offset += int64(end)
		case n == len(r.buffer):
			r.buffer = make([]byte, 2*n)
		default:
			return offset, nil // The line is still being written.
		}
	}
	return offset, nil
}

// afterTime returns a stored line from its step's number on.
func afterTime(line []byte) []byte { return line[min(len(timeLayout)+1, len(line)):] }

// Text returns a stored line without its time and its step.
func Text(line []byte) []byte {
	rest := afterTime(line)
	for i, c := range rest {
		if c == ' ' {
			return rest[i+1:]
		}
	}
	return rest
}

// StepOf returns the number of a stored line's step.
func StepOf(line []byte) int {
	digits, _, _ := bytes.Cut(afterTime(line), []byte(" "))
	step, _ := strconv.Atoi(string(digits)) // Baton wrote the line, so these are digits.
	return step
}

// AppendWithoutStep appends a stored line as GitHub's logs have it: with its time alone.
func AppendWithoutStep(out, line []byte) []byte {
	timeEnd := bytes.IndexByte(line, ' ') + 1
	out = append(out, line[:timeEnd]...)
	return append(out, Text(line)...)
}

// Stripper is AppendWithoutStep for a log that comes in blocks. The zero value is ready.
type Stripper struct {
	// WithinLine says that the last block has ended before its last line did.
	WithinLine bool
	out        []byte
}

// Write writes the next block without its steps. A block may end within a line, but not within its time or its step.
func (s *Stripper) Write(w io.Writer, block []byte) error {
	s.out = slices.Grow(s.out[:0], len(block))
	for line := range bytes.Lines(block) {
		if s.WithinLine {
			s.out = append(s.out, line...)
		} else {
			s.out = AppendWithoutStep(s.out, line)
		}
		s.WithinLine = line[len(line)-1] != '\n'
	}
	_, err := w.Write(s.out)
	return err
}

// LastLine returns the text of a log's last line, or "" if it has none yet.
func LastLine(path string) string {
	const window = 4096
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	size, _ := file.Seek(0, io.SeekEnd)
	buffer := make([]byte, min(size, window))
	n, _ := file.ReadAt(buffer, size-int64(len(buffer)))
	lines := bytes.TrimSuffix(buffer[:n], []byte("\n"))
	start := bytes.LastIndexByte(lines, '\n') + 1
	if start == 0 && size > window {
		return "" // The line is longer than any screen.
	}
	return string(Text(lines[start:]))
}
