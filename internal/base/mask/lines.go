package mask

import (
	"bytes"
	"unicode/utf8"
)

// MaxLine is about the longest line that Lines holds back. A longer one is split.
const MaxLine = 1 << 20

// Lines cuts a stream into blocks of whole lines, never through a secret, so that
// each block can be masked alone. CR and CRLF end a line too, and become LF.
type Lines struct {
	Masker *Masker
	// Emit receives lines that each end in LF, not yet masked. It must not keep the block.
	Emit func(block []byte)

	// partial is the start of a line whose end has not come yet.
	partial []byte
	// afterCR is true if the last write ended in CR, so that an LF which follows ends no further line.
	afterCR bool
}

// Write emits the lines that p completes. It never fails.
func (l *Lines) Write(p []byte) (int, error) {
	written := len(p)
	if written == 0 {
		return 0, nil
	}
	afterCR := p[written-1] == '\r'
	if l.afterCR && p[0] == '\n' {
		p = p[1:]
	}
	l.afterCR = afterCR
	if bytes.IndexByte(p, '\r') >= 0 {
		p = bytes.ReplaceAll(p, []byte("\r\n"), []byte("\n"))
		p = bytes.ReplaceAll(p, []byte("\r"), []byte("\n"))
	}
	if end := bytes.LastIndexByte(p, '\n') + 1; end > 0 {
		block := p[:end]
		if len(l.partial) > 0 {
			l.partial = append(l.partial, block...)
			block = l.partial
		}
		l.Emit(block)
		l.partial = l.partial[:0]
		p = p[end:]
	}
	l.partial = append(l.partial, p...)

	for l.splitLongLine() {
	}
	return written, nil
}

// splitLongLine emits the start of the unfinished line if that is too long, and reports whether it did.
// It cuts neither through a character nor through a secret.
func (l *Lines) splitLongLine() bool {
	l.Masker.mu.RLock()
	lookahead := l.Masker.longest
	l.Masker.mu.RUnlock()
	if len(l.partial) <= MaxLine+lookahead {
		return false
	}
	cut := MaxLine
	for cut > MaxLine-utf8.UTFMax && !utf8.RuneStart(l.partial[cut]) {
		cut--
	}
	for _, s := range l.Masker.spans(l.partial) {
		if s.start < cut && cut < s.end {
			cut = s.start
			if cut == 0 {
				cut = s.end
			}
		}
	}
	l.Emit(append(l.partial[:cut:cut], '\n'))
	l.partial = append(l.partial[:0], l.partial[cut:]...)
	return true
}

// Close emits a last line that has no end.
func (l *Lines) Close() error {
	if len(l.partial) > 0 {
		l.Emit(append(l.partial, '\n'))
		l.partial = nil
	}
	return nil
}
