package hookclient

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"time"
)

// runWhole is like cmd.Run, but passes on all of the output. With Run, cmd.WaitDelay would also drop
// what a slow writer has not taken yet.
func runWhole(cmd *exec.Cmd, stdout, stderr io.Writer) error {
	stdoutPipe, finishStdout, err := outlet(stdout, cmd.WaitDelay)
	if err != nil {
		return err
	}
	defer finishStdout()
	cmd.Stdout = stdoutPipe
	cmd.Stderr = stdoutPipe

	if stderr != stdout {
		stderrPipe, finishStderr, err := outlet(stderr, cmd.WaitDelay)
		if err != nil {
			return err
		}
		defer finishStderr()
		cmd.Stderr = stderrPipe
	}
	return cmd.Run()
}

// outlet returns a pipe whose content is copied to a writer. Finish returns once all that was written has been copied.
// It waits no longer than patience for a child that holds the pipe open.
func outlet(to io.Writer, patience time.Duration) (pipe *os.File, finish func(), err error) {
	from, pipe, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	copied := make(chan error)
	go func() {
		_, err := io.Copy(to, from)
		copied <- err
	}()
	return pipe, func() {
		defer from.Close()
		_ = pipe.Close()
		_ = from.SetReadDeadline(time.Now().Add(patience))
		if <-copied == nil {
			return
		}
		const largestPipe = 1 << 20
		rest := make([]byte, largestPipe)
		_ = from.SetReadDeadline(time.Now().Add(time.Second))
		n, _ := from.Read(rest) // One read takes all that the pipe holds.
		_, _ = to.Write(rest[:n])
	}, nil
}

// maxLine is the length past which a line is passed on in pieces.
const maxLine = 1 << 20

// lines is a writer that calls each for every line, with the line's end.
type lines struct {
	each    func(line string)
	pending []byte
}

func (l *lines) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		l.pending = append(l.pending, piece...)
		if piece[len(piece)-1] == '\n' || len(l.pending) > maxLine {
			l.flush()
		}
	}
	return len(p), nil
}

func (l *lines) flush() {
	if len(l.pending) > 0 {
		l.each(string(l.pending))
		l.pending = l.pending[:0]
	}
}
