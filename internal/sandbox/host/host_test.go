//go:build unix

package host_test

import (
	"baton/internal/sandbox"
	"baton/internal/sandbox/host"
	"baton/internal/sandbox/sandboxtest"
	"os"
	"path/filepath"
	"testing"
)

func TestSuite(t *testing.T) {
	sandboxtest.Run(t, func(t *testing.T) sandbox.Sandbox {
		dir, _ := filepath.EvalSymlinks(t.TempDir())
		e := &host.Executor{WorkDir: dir, Environ: os.Environ()}
		box, err := e.Open(t.Context(), sandbox.Request{Repository: "repo"})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			err := e.Close()
			if left, _ := os.ReadDir(dir); err != nil || len(left) > 0 {
				t.Errorf("left behind %v: %v", left, err)
			}
		})
		return box
	})
}
