package daemon

import (
	"bytes"
	"context"
	"errors"
	"os"
	"sync"
)

// maxOverflow is how much of a log may wait in memory. Beyond it the job waits for the server.
const maxOverflow = 16 << 20

// spool holds a job's log until the server has it: in a file or, once that cannot grow, in memory.
type spool struct {
	file *os.File

	mu      sync.Mutex
	drained sync.Cond
	// The file has the log up to filed, and overflow its end up to size.
	filed, size int64
	overflow    []byte
	discarding  bool
}

// newSpool drops what is written after valid has ended.
func newSpool(valid context.Context, path string) *spool {
	s := &spool{}
	s.drained.L = &s.mu
	s.file, _ = os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600) // Without a file, the whole log overflows.
	context.AfterFunc(valid, s.discard)
	return s
}

func (s *spool) discard() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.discarding = true
	s.drained.Broadcast()
}

// Write takes whole lines.
func (s *spool) Write(lines []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.overflow) > maxOverflow && !s.discarding {
		s.drained.Wait()
	}
	if s.discarding {
		return len(lines), nil
	}
	if s.filed == s.size {
		if _, err := s.file.Write(lines); err == nil {
			s.filed += int64(len(lines))
		}
	}
	s.size += int64(len(lines))
	if s.filed < s.size {
		s.overflow = append(s.overflow, lines...)
	}
	return len(lines), nil
}

// Close does nothing: the uploader is still reading.
func (s *spool) Close() error { return nil }

func (s *spool) remove() {
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name()) // The next start removes what is left.
	}
}

// acknowledge frees the memory of what the server has.
func (s *spool) acknowledge(offset int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if pending := s.size - offset; pending >= 0 && pending < int64(len(s.overflow)) {
		s.overflow = s.overflow[int64(len(s.overflow))-pending:]
	}
	s.drained.Broadcast()
}

// read returns whole lines from an offset, about a chunk of them, and reports whether they are the last so far.
func (s *spool) read(offset int64) (lines []byte, last bool, err error) {
	const chunk = 1 << 20
	s.mu.Lock()
	defer s.mu.Unlock()
	for length := int64(chunk); len(lines) == 0 && offset < s.size; length *= 2 {
		start := offset - (s.size - int64(len(s.overflow)))
		if offset < s.filed {
			lines = make([]byte, min(length, s.filed-offset))
			_, err = s.file.ReadAt(lines, offset)
		} else if start >= 0 {
			lines = bytes.Clone(s.overflow[start:min(start+length, int64(len(s.overflow)))])
		}
		whole := bytes.LastIndexByte(lines, '\n') + 1
		if err != nil || whole == 0 && int64(len(lines)) < length {
			return nil, false, errors.Join(errors.New("a part of the log is gone"), err)
		}
		lines = lines[:whole]
	}
	return lines, offset+int64(len(lines)) >= s.size, nil
}
