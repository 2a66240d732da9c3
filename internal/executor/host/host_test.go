//go:build unix

package host_test

import (
	"baton/internal/executor"
	"baton/internal/executor/executortest"
	"baton/internal/executor/host"
	"os"
	"path/filepath"
	"testing"
)

func TestSuite(t *testing.T) {
	executortest.Run(t, func(t *testing.T) executor.Sandbox {
		dir, _ := filepath.EvalSymlinks(t.TempDir())
		e := &host.Executor{WorkDir: dir, Environ: os.Environ()}
		sandbox, err := e.Open(t.Context(), executor.Request{Repository: "repo"})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			err := e.Close()
			if left, _ := os.ReadDir(dir); err != nil || len(left) > 0 {
				t.Errorf("left behind %v: %v", left, err)
			}
		})
		return sandbox
	})
}
