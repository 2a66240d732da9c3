//go:build unix

// Package laptop runs baton as someone does on their own machine: in a repository, with a BATON_HOME and no server.
package laptop

import (
	"baton/internal/testenv"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// Command returns a baton command that runs in a folder, with a new home of its own.
func Command(t *testing.T, dir string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "baton", args...)
	cmd.Dir = dir
	cmd.Env = slices.Concat(os.Environ(), testenv.Isolated(), []string{"BATON_HOME=" + t.TempDir()})
	return cmd
}

// Repository makes a folder whose one workflow is .github/workflows/ci.yml.
func Repository(t *testing.T, workflow string) string {
	t.Helper()
	dir := t.TempDir()
	testenv.WriteFiles(t, dir, testenv.WorkflowFiles("ci", workflow))
	return dir
}

// Site is a repository and a home, which last over several commands.
type Site struct {
	T   *testing.T
	Dir string
	Env []string
}

// Counts says how often each text must occur in the output of a command.
type Counts map[string]int

// NewSite makes a site with one workflow. Its commands get the given variables too.
func NewSite(t *testing.T, workflow string, env ...string) *Site {
	t.Helper()
	dir := Repository(t, workflow)
	return &Site{T: t, Dir: dir, Env: append(Command(t, dir).Env, env...)}
}

// Home returns the site's BATON_HOME.
func (s *Site) Home() string {
	for _, entry := range slices.Backward(s.Env) {
		if home, ok := strings.CutPrefix(entry, "BATON_HOME="); ok {
			return home
		}
	}
	return ""
}

// Command returns a baton command that runs at the site.
func (s *Site) Command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.T.Context(), "baton", args...)
	cmd.Dir = s.Dir
	cmd.Env = s.Env
	return cmd
}

// Expect runs baton, and checks its exit code and how often each text shows in its output. It returns the standard output.
func (s *Site) Expect(code int, counts Counts, args ...string) string {
	s.T.Helper()
	stdout, stderr, gotCode := testenv.OutputOf(s.Command(args...))
	output := stdout + stderr
	if gotCode != code {
		s.T.Fatalf("%v: exit code %d, want %d\n%s", args, gotCode, code, output)
	}
	for text, want := range counts {
		if got := strings.Count(output, text); got != want {
			s.T.Fatalf("%v: %q shows %d times, want %d\n%s", args, text, got, want, output)
		}
	}
	return stdout
}

// Run runs another program, which must succeed, and returns its standard output.
func (s *Site) Run(program string, args ...string) string {
	s.T.Helper()
	cmd := exec.Command(program, args...) //nolint:noctx // Clean-ups call Run after the test's context has ended.
	cmd.Dir = s.Dir
	cmd.Env = s.Env
	stdout, stderr, code := testenv.OutputOf(cmd)
	if code != 0 {
		s.T.Fatalf("%s: %s", cmd, stderr)
	}
	return strings.TrimSpace(stdout)
}
