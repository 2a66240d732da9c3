package logs

import (
	"bytes"
)

// tailSize is about how many bytes a Tail keeps at least.
const tailSize = 16 << 10

// Tail keeps the end of a stream of lines. The zero value is ready.
type Tail struct {
	kept []byte
}

// Add appends lines that each end in LF, and forgets the oldest lines when it holds too many.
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
