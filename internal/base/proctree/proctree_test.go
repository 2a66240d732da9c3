//go:build unix

package proctree_test

import (
	"baton/internal/base/proctree"
	"baton/internal/testenv"
	"context"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// pidWriter takes the id that a script prints, and then calls a function.
type pidWriter struct {
	pid  string
	then func()
}

func (w *pidWriter) Write(p []byte) (int, error) {
	w.pid = strings.TrimSpace(string(p))
	w.then()
	return len(p), nil
}

func TestAChildEndsWithItsProgramUnlessItIsADaemon(t *testing.T) {
	for name, tc := range map[string]struct {
		run              func(*exec.Cmd) error
		cancel, survives bool
	}{
		"exit":                    {run: proctree.Run},
		"cancel":                  {run: proctree.Run, cancel: true},
		"exit, leaving daemons":   {run: proctree.RunLeavingDaemons, survives: true},
		"cancel, leaving daemons": {run: proctree.RunLeavingDaemons, cancel: true},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			child := &pidWriter{then: func() {}}
			script := "sleep 600 >/dev/null & echo $!"
			if tc.cancel {
				child.then = cancel
				script += "; wait"
			}
			cmd := exec.CommandContext(ctx, "sh", "-c", script)
			cmd.Stdout = child
			if err := tc.run(cmd); (err != nil) != tc.cancel {
				t.Fatalf("got %v", err)
			}

			for patience := 500; !tc.survives && patience > 0 && testenv.Alive(child.pid); patience-- {
				time.Sleep(10 * time.Millisecond)
			}
			alive := testenv.Alive(child.pid)
			if pid, err := strconv.Atoi(child.pid); err == nil && alive {
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
			if alive != tc.survives {
				t.Errorf("the child is alive: %v", alive)
			}
		})
	}
}
