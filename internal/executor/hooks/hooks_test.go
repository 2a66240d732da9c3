//go:build linux

package hooks_test

import (
	"baton/internal/executor"
	"baton/internal/executor/executortest"
	"baton/internal/executor/hooks"
	"baton/internal/executor/host"
	"baton/internal/testenv"
	"os"
	"testing"
)

// runSuite drives Baton's own hook, and so tests both ends of the protocol.
func runSuite(t *testing.T, image string, flags []string, except ...string) {
	baton, home := testenv.BuildBaton(t), t.TempDir()
	executortest.Run(t, func(t *testing.T) executor.Sandbox {
		t.Parallel()
		e := hooks.Executor{
			Executor: &host.Executor{WorkDir: t.TempDir(), Environ: append(os.Environ(), "BATON_HOME="+home)},
			Hook:     append([]string{baton, "hook"}, flags...), RunnerName: t.Name(), Agent: baton,
		}
		sandbox, err := e.Open(t.Context(), executortest.Request(t, image))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			if err := e.Close(); err != nil {
				t.Error(err)
			}
		})
		return sandbox
	}, except...)
}

func TestSuite(t *testing.T) { runSuite(t, testenv.Image(t), nil) }

func TestSuiteOnKubernetes(t *testing.T) {
	namespace := testenv.NewNamespace(t)
	// Without a shared folder, the protocol gives a runner no way to read the workspace.
	runSuite(t, namespace.Image, []string{"--executor", "kubernetes", "--namespace", namespace.Name}, "files")
}
