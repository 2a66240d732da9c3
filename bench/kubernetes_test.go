//go:build linux

package bench

import (
	"baton/internal/testenv"
	"fmt"
	"slices"
	"testing"
	"time"
)

// barePod prints the time at which its command began, given an image.
const barePod = `
apiVersion: v1
kind: Pod
metadata:
  name: bare
spec:
  terminationGracePeriodSeconds: 0
  automountServiceAccountToken: false
  containers:
    - name: a
      image: %q
      command: [bash, -c, "echo @$EPOCHREALTIME; sleep 600"]`

// BenchmarkJobOnKubernetes alternates a job with a bare pod of its image, and times each until its first command.
func BenchmarkJobOnKubernetes(b *testing.B) {
	const steps = 51
	namespace := testenv.NewNamespace(b)
	c := newCluster(b)
	c.Runner("one", "--executor", "kubernetes", "--namespace", namespace.Name, "--image", namespace.Image)
	clockSteps := slices.Repeat([]string{"echo @$EPOCHREALTIME"}, steps)
	r := c.Add("acme/models", "on: workflow_dispatch\njobs:\n"+job("a", "", clockSteps...), nil)
	quiet := func() { c.Until("no pod is left", func() bool { return len(namespace.Pods()) == 0 }) }
	var jobs, further, running, begun []time.Duration
	for b.Loop() {
		sent := time.Now()
		at := clocks(c.LogOf(c.Succeeds(r.Dispatch()).Jobs[0], 0))
		jobs = append(jobs, at[0].Sub(sent))
		further = append(further, at[steps-1].Sub(at[0])/(steps-1))
		quiet()
		namespace.Feed(fmt.Sprintf(barePod, namespace.Image), "create", "--filename", "-")
		sent = time.Now() // This leaves kubectl's own time out.
		namespace.Kubectl("wait", "--for=condition=Ready", "pod/bare")
		running = append(running, time.Since(sent))
		begun = append(begun, clocks(namespace.Kubectl("logs", "bare"))[0].Sub(sent))
		namespace.Kubectl("delete", "pod", "bare")
		quiet()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(jobs), "first-step-ms")
	b.ReportMetric(median(running), "bare-ready-ms")
	b.ReportMetric(median(begun), "bare-command-ms")
	b.ReportMetric(median(further), "further-step-ms")
}
