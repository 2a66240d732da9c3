//go:build unix

package inprocess

import (
	"baton/internal/testenv"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// Origin is a git repository from which a server can fetch. Its default branch is main.
type Origin struct {
	Dir string
	tb  testing.TB
}

// NewOrigin returns a repository whose one commit has some workflows, by the names of their files without ".yml".
func NewOrigin(tb testing.TB, workflows map[string]string) *Origin {
	tb.Helper()
	files := map[string]string{}
	for name, text := range workflows {
		files[".github/workflows/"+name+".yml"] = text
	}
	o := &Origin{Dir: tb.TempDir(), tb: tb}
	o.Git("init", "-qb", "main")
	o.Commit("first", files)
	return o
}

// Workflow returns the text of a workflow that listens for some events, and has one job. More keys of that job may follow it.
func Workflow(on string) string {
	return "on: " + on + "\njobs:\n  only:\n    runs-on: linux\n    steps: [{run: 'true'}]\n"
}

// Git runs a command in the repository, and returns what it has printed.
func (o *Origin) Git(args ...string) string {
	o.tb.Helper()
	cmd := exec.CommandContext(o.tb.Context(), "git", args...)
	cmd.Dir = o.Dir
	cmd.Env = append(os.Environ(),
		"GIT_CONFIG_GLOBAL="+os.DevNull,
		"GIT_AUTHOR_NAME=ada", "GIT_AUTHOR_EMAIL=ada@example.com",
		"GIT_COMMITTER_NAME=ada", "GIT_COMMITTER_EMAIL=ada@example.com",
	)
	out, err := cmd.CombinedOutput()
	if err != nil {
		o.tb.Fatalf("git %v: %v\n%s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

// Commit writes some files, commits all changes to the current branch, and returns the commit's id.
func (o *Origin) Commit(message string, files map[string]string) string {
	o.tb.Helper()
	testenv.WriteFiles(o.tb, o.Dir, files)
	o.Git("add", "-A")
	o.Git("commit", "-q", "--allow-empty", "-m", message)
	return o.Git("rev-parse", "HEAD")
}
