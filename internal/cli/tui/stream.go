package tui

import (
	"baton/internal/base/logs"
	"baton/internal/engine/report"
	"bytes"
	"fmt"
	"io"
	"os"
	"sync"
)

// Stream prints every log line after its job's name. It reads the logs back from
// disk, so a slow reader holds up no job, loses no line and costs no memory.
// It implements coordinator.Observer.
type Stream struct {
	out   io.Writer
	style Style
	done  chan struct{}
	// reader and text are buffers of the goroutine that prints.
	reader logs.Reader
	text   []byte

	mu      sync.Mutex
	changed sync.Cond
	todo    []item
	cursors map[string]*cursor
	closed  bool
}

// item is a log to catch up with, the end of a job, or a pause.
type item struct {
	grown *cursor
	// ended is a job that has ended, and finished has the cursors of all its tries.
	ended    *report.Job
	finished []*cursor
	// pause is received from twice: when all before it is printed, and to go on.
	pause chan<- struct{}
}

// cursor is how far the log of one try has been printed.
type cursor struct {
	path   string
	prefix []byte
	file   *os.File
	offset int64
	// queued says that the cursor is in the stream's todo. The stream's mutex guards it.
	queued bool
}

// NewStream starts printing to out. Close it to be sure that all is printed.
func NewStream(out io.Writer, style Style) *Stream {
	s := &Stream{out: out, style: style, done: make(chan struct{}), cursors: map[string]*cursor{}}
	s.changed.L = &s.mu
	go s.print()
	return s
}

// Prefix returns what goes before each line of a job's log.
func (s Style) Prefix(name string) string { return s.faint("["+logs.OneLine(name)+"]") + " " }

// LogGrew queues a log to be read.
func (s *Stream) LogGrew(name, path string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.cursors[path]
	if c == nil {
		c = &cursor{path: path, prefix: []byte(s.style.Prefix(name))}
		s.cursors[path] = c
	}
	if !c.queued {
		c.queued = true
		s.todo = append(s.todo, item{grown: c})
		s.changed.Signal()
	}
}

// JobEnded queues a job's last line.
func (s *Stream) JobEnded(name string, job report.Job) {
	job.Name = name
	s.mu.Lock()
	defer s.mu.Unlock()

	paths := []string{job.Log}
	for _, try := range job.History {
		paths = append(paths, try.Log)
	}
	end := item{ended: &job}
	for _, path := range paths {
		if c := s.cursors[path]; c != nil {
			end.finished = append(end.finished, c)
			delete(s.cursors, path)
		}
	}
	s.todo = append(s.todo, end)
	s.changed.Signal()
}

// Pause returns when what was logged so far is printed. Nothing more is, until resume is called.
func (s *Stream) Pause() (resume func()) {
	pause := make(chan struct{})
	s.mu.Lock()
	s.todo = append(s.todo, item{pause: pause})
	s.changed.Signal()
	s.mu.Unlock()
	<-pause
	return func() { <-pause }
}

// Close returns a channel that is closed once everything has been printed.
func (s *Stream) Close() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.changed.Signal()
	return s.done
}

// next waits for an item. It reports false once the stream is closed and has none left.
func (s *Stream) next() (item, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.todo) == 0 && !s.closed {
		s.changed.Wait()
	}
	if len(s.todo) == 0 {
		return item{}, false
	}
	next := s.todo[0]
	s.todo = s.todo[1:]
	if next.grown != nil {
		next.grown.queued = false
	}
	return next, true
}

func (s *Stream) print() {
	defer close(s.done)
	for {
		next, ok := s.next()
		switch {
		case !ok:
			return
		case next.pause != nil:
			next.pause <- struct{}{}
			next.pause <- struct{}{}
		case next.ended != nil:
			s.printEnd(*next.ended, next.finished)
		default:
			if err := s.catchUp(next.grown); err != nil {
				fmt.Fprintf(s.out, "%scannot read the log: %v\n", next.grown.prefix, err)
			}
		}
	}
}

// catchUp prints the lines that a log has gained.
func (s *Stream) catchUp(c *cursor) error {
	if c.file == nil {
		file, err := os.Open(c.path)
		if err != nil {
			return err
		}
		c.file = file
	}
	offset, err := s.reader.Follow(c.file, c.offset, func(block []byte) error {
		s.text = AppendBlock(s.text[:0], c.prefix, block)
		_, _ = s.out.Write(s.text) // A reader that has gone away is no reason to stop the run.
		return nil
	})
	c.offset = offset
	return err
}

// printEnd closes a job's logs, and prints how it ended.
func (s *Stream) printEnd(job report.Job, finished []*cursor) {
	for _, c := range finished {
		if c.file != nil {
			_ = c.file.Close() // It was only read.
		}
	}
	outcome := s.style.line(s.style.mark(job.Conclusion), string(job.Conclusion), elapsed(job.Started, job.Ended), job.Reason)
	fmt.Fprintln(s.out, s.style.Prefix(job.Name)+outcome)
}

// AppendBlock appends stored lines of a log in the form in which they are shown.
func AppendBlock(out, prefix, block []byte) []byte {
	clean := logs.IsPlain(block)
	for line := range bytes.Lines(block) {
		text := logs.Text(line)
		if clean && !bytes.HasPrefix(text, []byte("##[")) {
			out = append(append(out, prefix...), text...)
		} else if readable, shown := logs.Readable(logs.Plain(string(text))); shown {
			out = append(append(out, prefix...), readable...)
		}
	}
	return out
}
