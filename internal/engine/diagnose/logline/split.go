// Package logline cuts a log into lines, and takes off what is not a line's own:
// colours, times, and the prefixes of the programs that passed it on.
package logline

import "bytes"

// MaxLength is how much of a line is read: that much of its start, and that much of its end.
const MaxLength = 2 << 10

const noBreakSpace = "\u00a0"

// Splitter passes on the lines that are written to it, without their colours.
// A carriage return ends a line too, but the line's number stays the same.
type Splitter struct {
	each    func(text []byte, number int64)
	partial []byte
	plain   []byte
	// ended counts the lines that have ended, and begun says that a part of the next has been passed on.
	ended int64
	begun bool
}

// NewSplitter returns a Splitter that calls each for every line.
// Lines are numbered from 1, and text is valid only during the call.
func NewSplitter(each func(text []byte, number int64)) *Splitter {
	return &Splitter{each: each}
}

// Write takes the next piece of the log. It never fails.
func (s *Splitter) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		end := bytes.IndexByte(rest, '\n')
		if end < 0 {
			s.take(rest, false)
			break
		}
		s.take(rest[:end], true)
		s.nextLine()
		rest = rest[end+1:]
	}
	return len(p), nil
}

// Flush passes on a last line that has no newline.
func (s *Splitter) Flush() {
	if len(s.partial) > 0 {
		s.finish(nil)
	}
	if s.begun {
		s.nextLine()
	}
}

func (s *Splitter) nextLine() {
	s.ended++
	s.begun = false
}

// take reads a piece of one line, which may be its last piece.
func (s *Splitter) take(piece []byte, isLast bool) {
	for {
		end := bytes.IndexByte(piece, '\r')
		if end < 0 {
			break
		}
		s.finish(piece[:end])
		piece = piece[end+1:]
	}
	if isLast {
		s.finish(piece)
	} else {
		s.hold(piece)
	}
}

// finish passes on what is held, followed by a text.
func (s *Splitter) finish(text []byte) {
	if len(s.partial) > 0 || len(text) > 2*MaxLength {
		s.hold(text)
		text = s.partial
		s.partial = s.partial[:0]
	}
	if len(text) == 0 && s.begun {
		return
	}
	s.begun = true

	if bytes.IndexByte(text, '\x1b') >= 0 {
		s.plain = appendPlain(s.plain[:0], text)
		text = s.plain
	}
	// A copy from a browser has spaces that do not break.
	if bytes.IndexByte(text, noBreakSpace[0]) >= 0 {
		text = bytes.ReplaceAll(text, []byte(noBreakSpace), []byte(" "))
	}
	s.each(text, s.ended+1)
}

// hold keeps a piece of a line until the line ends. Of a long line it keeps only the start and the end.
func (s *Splitter) hold(text []byte) {
	if len(text) > 2*MaxLength {
		s.hold(text[:MaxLength])
		text = text[len(text)-MaxLength:]
	}
	s.partial = append(s.partial, text...)
	if len(s.partial) > 2*MaxLength {
		s.partial = append(s.partial[:MaxLength], s.partial[len(s.partial)-MaxLength:]...)
	}
}

// appendPlain drops the sequences that set colours and move the cursor. A regular expression would be too slow for every line.
func appendPlain(out, text []byte) []byte {
	for {
		start := bytes.IndexByte(text, '\x1b')
		if start < 0 {
			return append(out, text...)
		}
		out = append(out, text[:start]...)
		text = text[start+1:]
		if len(text) == 0 || text[0] != '[' && text[0] != '(' {
			continue
		}
		// The sequence's parameters end at its first letter.
		end := 1
		for end < len(text) && text[end] < '@' {
			end++
		}
		text = text[min(end+1, len(text)):]
	}
}

// CutTime splits off the RFC 3339 time that GitHub and Baton put before a line.
func CutTime(text []byte) (stamp, rest []byte) {
	const (
		shortest = len("2006-01-02T15:04:05Z")
		longest  = 32
	)
	if len(text) < shortest || text[len("2006")] != '-' || text[len("2006-01-02")] != 'T' {
		return nil, text
	}
	end := bytes.IndexByte(text[:min(len(text), longest)], 'Z') + 1
	if end < shortest || end < len(text) && text[end] != ' ' {
		return nil, text
	}
	return text[:end], text[min(end+1, len(text)):]
}

// CutStep splits off the step's number, which follows the time in a log as Baton stores it. Without one, step is -1.
func CutStep(text []byte) (step int, rest []byte) {
	const longest = len("999999 ")
	for i, c := range text[:min(len(text), longest)] {
		if c == ' ' && i > 0 {
			return step, text[i+1:]
		}
		if !isDigit(c) {
			break
		}
		step = step*10 + int(c-'0')
	}
	return -1, text
}

// HasPrefix is bytes.HasPrefix for a prefix that is a string.
func HasPrefix(text []byte, prefix string) bool {
	return len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isLetter(c byte) bool {
	lower := c | 0x20 // This bit is all that tells the cases apart.
	return 'a' <= lower && lower <= 'z'
}
