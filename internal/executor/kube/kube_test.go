//go:build linux

package kube_test

import (
	"baton/internal/executor"
	"baton/internal/executor/executortest"
	"baton/internal/executor/kube"
	"baton/internal/testenv"
	"testing"
	"time"
)

func TestSuiteOnKubernetes(t *testing.T) {
	namespace := testenv.NewNamespace(t)
	cluster, err := kube.Connect(kube.Config{Namespace: namespace.Name, Agent: testenv.BuildBaton(t), PendingTimeout: 2 * time.Minute, ToolsDir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	executortest.Run(t, func(t *testing.T) executor.Sandbox {
		t.Parallel()
		sandbox, err := kube.Executor{Cluster: cluster, Dir: t.TempDir()}.Open(t.Context(), executortest.Request(t, namespace.Image, "--user=nobody"))
		if err != nil {
			t.Fatal(err)
		}
		return sandbox
	})
}
