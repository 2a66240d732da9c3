package kube

import (
	"baton/internal/executor"
	"baton/internal/testenv"
	"fmt"
	"path/filepath"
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

func TestATemplateAndMaxTextsOptionsMakeOnePod(t *testing.T) {
	dir := t.TempDir()
	testenv.WriteFiles(t, dir, map[string]string{
		"good": "TPU: {spec: {nodeSelector: {pool: v6e}, containers: [{name: job, resources: {limits: {google.com/tpu: 8, memory: 8Gi}}}]}}",
		"bad":  "tpu: {spec: {nodeSelectors: {pool: v6e}}}",
	})
	if _, err := ReadTemplates(filepath.Join(dir, "bad")); err == nil || !strings.Contains(err.Error(), `unknown field "nodeSelectors"`) {
		t.Errorf("got %v", err)
	}
	templates, err := ReadTemplates(filepath.Join(dir, "good"))
	if err != nil {
		t.Fatal(err)
	}
	request := executor.Request{Labels: []string{"self-hosted", "tpu"}, Notice: func(text string) { t.Error(text) }}
	job := &executor.Container{Image: "maxtext", Options: strings.Fields("--tpu=4 --entrypoint=[tail, -f] --memory 16g --ipc host --privileged"), Username: "ada", Password: "hunter22"}
	d, err := (&Cluster{Config: Config{Templates: templates}}).draft("name", request, executor.Containers{Job: job})
	if err != nil {
		t.Fatal(err)
	}
	secret := d.secret()
	text, _ := yaml.Marshal(d.Pod)
	for _, want := range []string{"pool: v6e", `google.com/tpu: "4"`, "memory: 8Gi", "privileged: true", "mountPath: /dev/shm", "imagePullSecrets:\n  - name: " + secret.Name} {
		if !strings.Contains(string(text), want) {
			t.Errorf("want %q in:\n%s", want, text)
		}
	}
}
