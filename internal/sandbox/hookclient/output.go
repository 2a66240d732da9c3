package hookclient

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"time"
)

// runWhole is Run, but for one thing: WaitDelay would also drop what a slow writer has not taken yet.
func runWhole(cmd *exec.Cmd, stdout, stderr io.Writer) error {
	pipe, finish, err := outlet(stdout, cmd.WaitDelay)
	if err != nil {
		return err
	}
	defer finish()
	cmd.Stdout = pipe
	if stderr != stdout {
		if pipe, finish, err = outlet(stderr, cmd.WaitDelay); err != nil {
			return err
		}
		defer finish()
	}
	cmd.Stderr = pipe
	return cmd.Run()
}

// outlet passes on a pipe. Finish waits no longer than patience for a child that holds it open.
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
		n, _ := from.Read(rest) // which takes all that the pipe holds
		_, _ = to.Write(rest[:n])
	}, nil
}

// lines passes output on by the line, with its end. One over 1 MiB comes in pieces.
type lines struct {
	each    func(line string)
	pending []byte
}

func (l *lines) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		l.pending = append(l.pending, piece...)
		if piece[len(piece)-1] == '\n' || len(l.pending) > 1<<20 {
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
