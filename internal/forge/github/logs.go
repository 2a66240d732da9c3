package github

import (
	"baton/internal/base/textfile"
	"baton/internal/engine/diagnose"
	"baton/internal/engine/result"
	"context"
	"fmt"
	"io"
	"os"
)

// maxLog bounds the log of one job, in bytes.
const maxLog = 8 << 30

// readLog reads a job's log into its record. For a job that failed, it compares the log with that of the last pass.
func (r *Reader) readLog(ctx context.Context, j job, record *diagnose.Record) error {
	file, err := r.fetchLog(ctx, j.ID)
	if err != nil {
		return err
	}
	defer file.remove()

	if record.Conclusion == result.Failure {
		passed, problem := r.passes.sketch(ctx, j)
		if problem != "" {
			r.notice(problem)
		}
		record.Passed = passed
	}

	log := diagnose.NewComparedLog(record, r.Signatures)
	defer log.Close()
	return file.copyTo(log)
}

// logFile is a job's log in a temporary file.
type logFile struct{ file *os.File }

// fetchLog downloads a job's log. GitHub redirects the request to another host, which does not get the token.
func (r *Reader) fetchLog(ctx context.Context, jobID int64) (logFile, error) {
	file, err := os.CreateTemp("", "baton-")
	if err != nil {
		return logFile{}, fmt.Errorf("make room for a log: %w", err)
	}
	log := logFile{file: file}

	request := r.request(fmt.Sprintf("/actions/jobs/%d/logs", jobID), maxLog)
	if err := r.Policy.Fetch(ctx, request, file); err != nil {
		log.remove()
		return logFile{}, err
	}
	return log, nil
}

func (l logFile) copyTo(to io.Writer) error {
	_, err := io.Copy(to, textfile.Decode(io.NewSectionReader(l.file, 0, maxLog)))
	return err
}

func (l logFile) remove() {
	_ = l.file.Close()
	_ = os.Remove(l.file.Name())
}
