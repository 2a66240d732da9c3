package testenv

import (
	"context"
	"crypto/rand"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// Namespace belongs to one test, on the test bed's cluster. The developer's own cluster is never used.
type Namespace struct {
	tb testing.TB
	// Image has bash, git, curl and busybox.
	Name, Image, Node string
}

// NewNamespace makes a namespace, and waits until pods can be made in it.
// The name of a test that calls it must contain "OnKubernetes", by which .ci/run selects it.
func NewNamespace(tb testing.TB) Namespace {
	tb.Helper()
	n := Namespace{
		tb:    tb,
		Name:  "test-" + strings.ToLower(rand.Text()[:8]),
		Image: os.Getenv("TESTBED_IMAGE"),
		Node:  os.Getenv("TESTBED_NODE"),
	}
	if n.Node == "" {
		Absent(tb, "needs a cluster: run the tests under ../shared/testbed/with-kubernetes")
	}
	n.Kubectl("create", "namespace", n.Name)
	tb.Cleanup(func() { n.Kubectl("delete", "namespace", n.Name, "--wait=false") })
	n.Kubectl("wait", "--for=create", "serviceaccount/default")
	return n
}

// Kubectl runs a command that must succeed.
func (n Namespace) Kubectl(args ...string) string {
	n.tb.Helper()
	return n.Feed("", args...)
}

// Feed is Kubectl with a standard input.
func (n Namespace) Feed(input string, args ...string) string {
	n.tb.Helper()
	var said strings.Builder
	ctx := context.WithoutCancel(n.tb.Context()) // Clean-ups call Feed too.
	cmd := exec.CommandContext(ctx, "kubectl", append([]string{"--namespace", n.Name}, args...)...)
	cmd.Stdin = strings.NewReader(input)
	cmd.Stderr = &said
	out, err := cmd.Output()
	if err != nil {
		n.tb.Fatalf("kubectl %s: %v\n%s", strings.Join(args, " "), err, &said)
	}
	return strings.TrimSpace(string(out))
}

// Pods lists the names of its pods.
func (n Namespace) Pods() []string {
	return strings.Fields(n.Kubectl("get", "pods", "--output", "jsonpath={.items[*].metadata.name}"))
}
