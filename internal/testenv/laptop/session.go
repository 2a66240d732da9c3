//go:build unix

package laptop

import (
	"baton/internal/testenv"
	"bufio"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

// Killed is the exit code that Finish expects of a process that a signal has ended.
const Killed = -1

// Session is a command whose standard output is read as it comes.
type Session struct {
	t     *testing.T
	cmd   *exec.Cmd
	lines *bufio.Scanner
	seen  strings.Builder
}

// Start starts a command. The test must call Finish.
func Start(t *testing.T, cmd *exec.Cmd) *Session {
	t.Helper()
	out, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	return &Session{t: t, cmd: cmd, lines: bufio.NewScanner(out)}
}

// Until reads up to a line that ends in suffix.
func (s *Session) Until(suffix string) {
	s.t.Helper()
	for s.lines.Scan() {
		s.seen.WriteString(s.lines.Text() + "\n")
		if strings.HasSuffix(s.lines.Text(), suffix) {
			return
		}
	}
	s.t.Fatalf("no line ends in %q:\n%s", suffix, &s.seen)
}

// Signal sends a signal to the command, which must still be running.
func (s *Session) Signal(signal os.Signal) {
	s.t.Helper()
	if err := s.cmd.Process.Signal(signal); err != nil {
		s.t.Fatal(err)
	}
}

// Interrupt does what Ctrl-C does.
func (s *Session) Interrupt() {
	s.t.Helper()
	s.Signal(os.Interrupt)
}

// Kill does what kill -9 does, and waits for the command's end.
func (s *Session) Kill() {
	s.t.Helper()
	s.Signal(syscall.SIGKILL)
	s.Finish(Killed)
}

// Finish reads the rest of the output, checks the exit code, and returns the whole output.
func (s *Session) Finish(wantCode int) string {
	s.t.Helper()
	for s.lines.Scan() {
		s.seen.WriteString(s.lines.Text() + "\n")
	}
	if code := testenv.ExitCode(s.cmd.Wait()); code != wantCode {
		s.t.Fatalf("exit code %d, want %d:\n%s", code, wantCode, &s.seen)
	}
	return s.seen.String()
}
