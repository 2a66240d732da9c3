package kube

import (
	"fmt"
	"strings"
	"testing"

	core "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// A cluster of one node, on cgroup v1, cannot bring these about. They are written from Kubernetes' source.
func TestEndingsThatNeedAnotherCluster(t *testing.T) {
	const ended = "containerStatuses: [{name: job, state: {terminated: {exitCode: 137, reason: %s}}}]"
	const spec = "{containers: [{name: job, resources: {limits: {memory: 2Gi}}}]}"
	for _, c := range []struct{ status, want string }{
		{
			status: "conditions: [{type: Ready, status: 'False'}, {type: ContainersReady, status: 'True'}]",
			want:   "runner-lost: The job's pod lost its node",
		},
		{
			status: "conditions: [{type: DisruptionTarget, status: 'True', reason: DeletionByTaintManager, message: m}], " +
				fmt.Sprintf(ended, "Error"),
			want: "runner-lost: The job's pod lost its node: m",
		},
		{
			status: "phase: Failed, reason: Terminated, message: Pod was terminated in response to imminent node shutdown.",
			want:   "runner-lost: The job's pod failed (Terminated): Pod was",
		},
		{
			status: "phase: Failed, reason: Evicted, message: 'The node was low on resource: memory.'",
			want:   "runner-lost: The job's pod was evicted: The node was low",
		},
		{
			status: "phase: Failed, reason: Evicted, message: 'The node was low on resource: ephemeral-storage.'",
			want:   "disk-full: ",
		},
		{
			status: fmt.Sprintf(ended, "OOMKilled"),
			want:   "out-of-memory: The kernel killed the whole container for memory, at its limit of 2 GiB",
		},
		{
			status: "conditions: [{type: DisruptionTarget, status: 'True', reason: EvictionByEvictionAPI}]",
			want:   "none",
		},
	} {
		var pod core.Pod
		if err := yaml.UnmarshalStrict([]byte("{spec: "+spec+", status: {"+c.status+"}}"), &pod); err != nil {
			t.Fatal(err)
		}
		got := "none"
		if fault := (sighting{pod: &pod}).ending(); fault != nil {
			got = fmt.Sprint(fault.Cause, ": ", fault.Message)
		}
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("%s:\n%s", c.status, got)
		}
	}
}
