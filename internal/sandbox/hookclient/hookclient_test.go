//go:build linux

package hookclient_test

import (
	"baton/internal/sandbox"
	"baton/internal/sandbox/hookclient"
	"baton/internal/sandbox/host"
	"baton/internal/sandbox/sandboxtest"
	"baton/internal/testenv"
	"os"
	"testing"
)

// runSuite drives Baton's own hook, and so tests both ends of the protocol.
func runSuite(t *testing.T, image string, flags []string, except ...string) {
	baton := testenv.BuildBaton(t)
	home := t.TempDir()
	sandboxtest.Run(t, func(t *testing.T) sandbox.Sandbox {
		t.Parallel()
		e := hookclient.Executor{
			Executor:   &host.Executor{WorkDir: t.TempDir(), Environ: append(os.Environ(), "BATON_HOME="+home)},
			Hook:       append([]string{baton, "hook"}, flags...),
			RunnerName: t.Name(),
			Agent:      baton,
		}
		box, err := e.Open(t.Context(), sandboxtest.Request(t, image))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			if err := e.Close(); err != nil {
				t.Error(err)
			}
		})
		return box
	}, except...)
}

func TestSuite(t *testing.T) {
	testenv.Slow(t)
	runSuite(t, testenv.Image(t), nil)
}

func TestSuiteOnKubernetes(t *testing.T) {
	testenv.Slow(t)
	namespace := testenv.NewNamespace(t)
	// Without a shared folder, the protocol gives a runner no way to read the workspace.
	runSuite(t, namespace.Image, []string{"--executor", "kubernetes", "--namespace", namespace.Name}, "files")
}
