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
	for status, want := range map[string]string{
		"conditions: [{type: Ready, status: 'False'}, {type: ContainersReady, status: 'True'}]":                                              "runner-lost: The job's pod lost its node",
		"conditions: [{type: DisruptionTarget, status: 'True', reason: DeletionByTaintManager, message: m}], " + fmt.Sprintf(ended, "Error"): "runner-lost: The job's pod lost its node: m",
		"phase: Failed, reason: Terminated, message: Pod was terminated in response to imminent node shutdown.":                              "runner-lost: The job's pod failed (Terminated): Pod was",
		"phase: Failed, reason: Evicted, message: 'The node was low on resource: memory.'":                                                   "runner-lost: The job's pod was evicted: The node was low",
		"phase: Failed, reason: Evicted, message: 'The node was low on resource: ephemeral-storage.'":                                        "disk-full: ",
		fmt.Sprintf(ended, "OOMKilled"): "out-of-memory: The kernel killed the whole container for memory, at its limit of 2 GiB",
		"conditions: [{type: DisruptionTarget, status: 'True', reason: EvictionByEvictionAPI}]": "none",
	} {
		var pod core.Pod
		if err := yaml.UnmarshalStrict([]byte("{spec: {containers: [{name: job, resources: {limits: {memory: 2Gi}}}]}, status: {"+status+"}}"), &pod); err != nil {
			t.Fatal(err)
		}
		got := "none"
		if fault := (sighting{Pod: &pod}).ending(); fault != nil {
			got = fmt.Sprint(fault.Cause, ": ", fault.Message)
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s:\n%s", status, got)
		}
	}
}
