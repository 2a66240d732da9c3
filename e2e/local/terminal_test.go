//go:build unix

package local_test

import (
	"baton/internal/testenv"
	"baton/internal/testenv/expect"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// terminal is a command in a tmux window, after which the window shows its exit code.
type terminal struct {
	t       *testing.T
	control func(args ...string) string
}

func openTerminal(t *testing.T, dir string, env []string, command string) terminal {
	t.Helper()
	tmux := testenv.Program(t, "tmux")
	socket := filepath.Join(t.TempDir(), "s")
	screen := terminal{t, func(args ...string) string {
		args = append([]string{"-u", "-f", os.DevNull, "-S", socket}, args...)
		cmd := exec.Command(tmux, args...) //nolint:noctx // The clean-up calls it after the test's context has ended.
		cmd.Dir = dir
		cmd.Env = env
		out, _ := cmd.CombinedOutput()
		return string(out)
	}}
	screen.control("new-session", "-d", "-x", "120", "-y", "60", "sh", "-c", command+`; echo "exit $?"; sleep 600`)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(screen.text())
		}
		screen.control("kill-server")
	})
	return screen
}

func (s terminal) text() string { return s.control("capture-pane", "-p", "-J") }

func (s terminal) send(keys ...string) { s.control(append([]string{"send-keys"}, keys...)...) }

func (s terminal) shows(texts ...string) {
	s.t.Helper()
	for _, text := range texts {
		expect.Eventually(s.t, "the screen shows "+text, func() bool { return strings.Contains(s.text(), text) })
	}
}
