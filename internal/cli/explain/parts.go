package explain

import (
	"baton/internal/engine/diagnose/logline"
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
)

// maxJobs bounds how many jobs a text may name, and how many a baseline may have.
const maxJobs = 2000

var errTooManyJobs = fmt.Errorf("it has the logs of more than %d jobs", maxJobs)

// searchedForNames is how much of a text's start is searched for a line as gh prints it.
const searchedForNames = 64 << 10

// maxNames is how much of a line's start is searched for the names that gh puts there.
const maxNames = 1024

// part is one job's share of a text.
type part struct {
	// name is empty unless the text is what `gh run view --log` prints.
	name string
	// linesBefore is how many lines of the text belong to earlier parts.
	linesBefore int64
	text        io.Reader
}

// eachJob splits what `gh run view --log` prints into its jobs. Any other text is one part. Read must read all of its part.
func eachJob(text io.Reader, read func(part) error) error {
	jobs := &jobReader{text: bufio.NewReaderSize(text, searchedForNames)}
	head, _ := jobs.text.Peek(searchedForNames) // An error comes again with the next read.
	if !hasNames(head) {
		return read(part{text: jobs.text})
	}

	for range maxJobs {
		jobs.name = string(jobs.nextName())
		if err := read(part{name: jobs.name, linesBefore: jobs.lines, text: jobs}); err != nil {
			return err
		}
		if _, err := jobs.text.Peek(1); errors.Is(err, io.EOF) {
			return nil
		}
	}
	return errTooManyJobs
}

func hasNames(head []byte) bool {
	for line := range bytes.Lines(head) {
		if _, _, found := logline.CutNames(line); found {
			return true
		}
	}
	return false
}

// jobReader reads up to the first line that names another job.
type jobReader struct {
	text  *bufio.Reader
	name  string
	lines int64
	// unread is what is left of the piece that was last taken from text, and midLine says that this did not end its line.
	unread  []byte
	midLine bool
}

// nextName returns the job that the next line names, or nil.
func (r *jobReader) nextName() []byte {
	head, _ := r.text.Peek(maxNames) // An error comes again with the next read.
	line, _, _ := bytes.Cut(head, []byte("\n"))
	names, _, _ := logline.CutNames(line)
	return names.Job
}

func (r *jobReader) Read(p []byte) (int, error) {
	filled := 0
	for filled < len(p) {
		if len(r.unread) == 0 {
			if err := r.take(); err != nil {
				return filled, err
			}
		}
		n := copy(p[filled:], r.unread)
		r.unread = r.unread[n:]
		filled += n
	}
	return filled, nil
}

// take gets the next line, or as much of it as the buffer holds.
func (r *jobReader) take() error {
	if !r.midLine {
		if name := r.nextName(); len(name) > 0 && string(name) != r.name {
			return io.EOF
		}
		r.lines++
	}
	piece, err := r.text.ReadSlice('\n')
	r.unread = piece
	r.midLine = errors.Is(err, bufio.ErrBufferFull)
	if r.midLine || len(piece) > 0 && errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
