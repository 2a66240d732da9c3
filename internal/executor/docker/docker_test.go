//go:build linux

package docker_test

import (
	"baton/internal/executor"
	"baton/internal/executor/docker"
	"baton/internal/executor/executortest"
	"baton/internal/executor/host"
	"baton/internal/testenv"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSuite(t *testing.T) {
	image, agent := testenv.Image(t), testenv.BuildBaton(t)
	for _, user := range []string{"root", "nobody"} {
		t.Run(user, func(t *testing.T) {
			t.Parallel()
			executortest.Run(t, func(t *testing.T) executor.Sandbox {
				dir := t.TempDir()
				e := docker.New(docker.Config{Agent: agent}, &host.Executor{WorkDir: dir})
				sandbox, err := e.Open(t.Context(), executor.Request{Repository: "repo", Containers: func(executor.Layout) (executor.Containers, error) {
					return executor.Containers{Job: &executor.Container{Image: image, Options: []string{"--user", user}}}, nil
				}})
				if err != nil {
					t.Fatal(err)
				}
				t.Cleanup(func() {
					err := e.Close()
					if _, statErr := os.Stat(filepath.Join(dir, "1")); err != nil || statErr == nil {
						t.Errorf("the job's folder was left behind: %v", err)
					}
				})
				return sandbox
			})
		})
	}
}

func TestAnAgentForAnotherArchitectureIsNamedWithItsBuildCommand(t *testing.T) {
	if _, _, err := docker.FindAgent("", "s390x"); err == nil || !strings.Contains(err.Error(), "static build of Baton for linux/s390x") {
		t.Errorf("got %v", err)
	}
}

func TestGPUsAskedFor(t *testing.T) {
	for options, want := range map[string]int{"--ipc host": 0, "--gpus all": docker.AllGPUs, "--gpus=2": 2, `--gpus "device=0,3,5"`: 3} {
		if got := docker.GPUsAskedFor(strings.Fields(options)); got != want {
			t.Errorf("%s: got %d, want %d", options, got, want)
		}
	}
}
