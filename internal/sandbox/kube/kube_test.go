//go:build linux

package kube_test

import (
	"baton/internal/sandbox"
	"baton/internal/sandbox/kube"
	"baton/internal/sandbox/sandboxtest"
	"baton/internal/testenv"
	"testing"
	"time"
)

func TestSuiteOnKubernetes(t *testing.T) {
	testenv.Slow(t)
	namespace := testenv.NewNamespace(t)
	cluster, err := kube.Connect(kube.Config{
		Namespace:      namespace.Name,
		Agent:          testenv.BuildBaton(t),
		PendingTimeout: 2 * time.Minute,
		ToolsDir:       t.TempDir(),
	})
	if err != nil {
		t.Fatal(err)
	}
	sandboxtest.Run(t, func(t *testing.T) sandbox.Sandbox {
		t.Parallel()
		executor := kube.Executor{Cluster: cluster, Dir: t.TempDir()}
		box, err := executor.Open(t.Context(), sandboxtest.Request(t, namespace.Image, "--user=nobody"))
		if err != nil {
			t.Fatal(err)
		}
		return box
	})
}
