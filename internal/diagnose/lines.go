package diagnose

import "bytes"

// maxLine is how much of a line is read: that much of its start, and of its end.
const maxLine = 2 << 10

// splitter passes on the lines written to it. A carriage return ends one too, but does not count as one.
type splitter struct {
	each    func(text []byte, number int64)
	partial []byte
	number  int64
	plain   []byte
}

func (s *splitter) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		end := bytes.IndexByte(rest, '\n')
		if end < 0 {
			s.hold(rest)
			break
		}
		if text := rest[:end]; len(s.partial) == 0 && end <= 2*maxLine {
			s.emit(text)
		} else {
			s.hold(text)
			s.flush()
		}
		rest = rest[end+1:]
	}
	return len(p), nil
}

func (s *splitter) hold(text []byte) {
	if len(text) > 2*maxLine {
		s.hold(text[:maxLine])
		text = text[len(text)-maxLine:]
	}
	if s.partial = append(s.partial, text...); len(s.partial) > 2*maxLine {
		s.partial = append(s.partial[:maxLine], s.partial[len(s.partial)-maxLine:]...)
	}
}

func (s *splitter) flush() {
	if len(s.partial) > 0 {
		s.emit(s.partial)
	}
	s.partial = s.partial[:0]
}

func (s *splitter) emit(text []byte) {
	s.number++
	if bytes.IndexByte(text, '\x1b') >= 0 {
		s.plain = appendPlain(s.plain[:0], text)
		text = s.plain
	}
	for {
		part, rest, more := bytes.Cut(text, []byte("\r"))
		s.each(part, s.number)
		if text = rest; !more || len(rest) == 0 {
			return
		}
	}
}

// appendPlain drops the sequences that set colours and move the cursor. A regular expression would be too slow for every line.
func appendPlain(out, text []byte) []byte {
	for {
		before, after, found := bytes.Cut(text, []byte("\x1b["))
		out = append(out, before...)
		for found && len(after) > 0 && after[0] < '@' {
			after = after[1:]
		}
		if len(after) == 0 {
			return out
		}
		text = after[1:]
	}
}

// cutTime splits off the RFC 3339 time that GitHub and Baton put before a line.
func cutTime(text []byte) (stamp, rest []byte) {
	if len(text) < 20 || text[4] != '-' || text[10] != 'T' {
		return nil, text
	}
	end := bytes.IndexByte(text[:min(len(text), 32)], 'Z') + 1
	if end < 20 || end < len(text) && text[end] != ' ' {
		return nil, text
	}
	return text[:end], text[min(end+1, len(text)):]
}

// cutStep splits off the step's number, which follows the time in a log as Baton stores it. Without one it is -1.
func cutStep(text []byte) (step int, rest []byte) {
	for i, c := range text[:min(len(text), 7)] {
		if c == ' ' && i > 0 {
			return step, text[i+1:]
		} else if c < '0' || c > '9' {
			break
		}
		step = step*10 + int(c-'0')
	}
	return -1, text
}
