//go:build linux

package docker_test

import (
	"baton/internal/sandbox"
	"baton/internal/sandbox/docker"
	"baton/internal/sandbox/host"
	"baton/internal/sandbox/sandboxtest"
	"baton/internal/testenv"
	"os"
	"path/filepath"
	"testing"
)

func TestSuite(t *testing.T) {
	testenv.Slow(t)
	image := testenv.Image(t)
	agent := testenv.BuildBaton(t)
	for _, user := range []string{"root", "nobody"} {
		t.Run(user, func(t *testing.T) {
			t.Parallel()
			sandboxtest.Run(t, func(t *testing.T) sandbox.Sandbox {
				dir := t.TempDir()
				e := docker.New(docker.Config{Agent: agent}, &host.Executor{WorkDir: dir})
				box, err := e.Open(t.Context(), sandboxtest.Request(t, image, "--user", user))
				if err != nil {
					t.Fatal(err)
				}
				t.Cleanup(func() {
					if err := e.Close(); err != nil {
						t.Error(err)
					}
					if _, err := os.Stat(filepath.Join(dir, "1")); err == nil {
						t.Error("the job's folder was left behind")
					}
				})
				return box
			})
		})
	}
}
