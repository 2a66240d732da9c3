//go:build unix

package host_test

import (
	"baton/internal/sandbox"
	"baton/internal/sandbox/host"
	"baton/internal/sandbox/sandboxtest"
	"baton/internal/testenv"
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestSuite(t *testing.T) {
	testenv.Slow(t)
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

func TestACommandSeesOnlyTheJobsOwnGPUs(t *testing.T) {
	e := &host.Executor{WorkDir: t.TempDir(), Environ: os.Environ()}
	box, err := e.Open(t.Context(), sandbox.Request{Repository: "repo", Resources: sandbox.Resources{GPUs: []string{"4", "7"}}})
	if err != nil {
		t.Fatal(err)
	}
	for asked, want := range map[string]string{"4,7": "4,7", "1": "7", "7,5": "7", "": ""} {
		process, err := box.Start(t.Context(), sandbox.Command{
			Program: "sh",
			Args:    []string{"-c", `test "$CUDA_VISIBLE_DEVICES" = "$0"`, want},
			Dir:     box.Layout().Workspace,
			Env:     []string{sandbox.GPUVariable + "=" + asked},
			Stdout:  sandbox.Discard{},
			Stderr:  sandbox.Discard{},
		})
		if err != nil {
			t.Fatal(err)
		}
		if exit := <-process.Exited(); exit.Code != 0 {
			t.Errorf("a command that asks for %q does not get %q", asked, want)
		}
	}
	if err := errors.Join(box.Close(), e.Close()); err != nil {
		t.Error(err)
	}
}
