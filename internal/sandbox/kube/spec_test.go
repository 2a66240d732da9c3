package kube

import (
	"baton/internal/sandbox"
	"baton/internal/testenv"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func readTemplates(t *testing.T, text string) (Templates, error) {
	dir := t.TempDir()
	testenv.WriteFiles(t, dir, map[string]string{"pods.yaml": text})
	return ReadTemplates(filepath.Join(dir, "pods.yaml"))
}

func TestNothingInATemplateIsDroppedOrChanged(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{"a: {spec: {nodeSelectors: {pool: v6e}}}", `unknown field "nodeSelectors"`},
		{"a:\n  spec: {}\n  spec: {}", `"spec" already defined`},
		{"a: {}\n---\nb: {}", "a second document"},
		{"a: {spec: {nodeSelector: {python: 3.10}}}", "'spec.nodeSelector' cannot be of the type number; put it in quotes"},
		{"a: {spec: {containers: [{name: runner, image: x}]}}", "the one for steps is called 'job'"},
		{"---\na: {spec: &a {hostname: a}}\nb: {spec: {<<: *a, hostname: b}}\n---\n", "<nil>"},
		{"# none yet", "<nil>"},
	} {
		if _, err := readTemplates(t, c.text); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s\nwant %s, got %v", c.text, c.want, err)
		}
	}
}

// expectPod finds each part in the pod of a job, or in its notices.
func expectPod(t *testing.T, template string, wanted sandbox.Containers, parts ...string) {
	t.Helper()
	templates, err := readTemplates(t, "TPU: "+template)
	if err != nil {
		t.Fatal(err)
	}
	notices := "notices:"
	request := sandbox.Request{Labels: []string{"self-hosted", "tpu"}, Notice: func(text string) { notices += text }}
	d, err := (&Cluster{Config: Config{Templates: templates}}).draft("pod", request, wanted)
	if err != nil {
		t.Fatal(err)
	}
	d.secret()
	text, _ := yaml.Marshal(d.pod)
	for _, want := range parts {
		if got := string(text) + notices + "\n"; !strings.Contains(got, want) {
			t.Errorf("want %q in:\n%s", want, got)
		}
	}
}

func TestATemplateAndMaxTextsOptionsMakeOnePod(t *testing.T) {
	job := &sandbox.Container{
		Image:    "maxtext",
		Options:  strings.Fields("--tpu=4 --entrypoint=[tail, -f] --memory 16g --ipc host --privileged"),
		Username: "ada",
		Password: "hunter22",
	}
	const container = "{name: job, resources: {limits: {google.com/tpu: 8, memory: 8Gi}}}"
	expectPod(t, "{spec: {nodeSelector: {pool: v6e}, containers: ["+container+"]}}", sandbox.Containers{Job: job},
		"pool: v6e", `google.com/tpu: "4"`, "memory: 8Gi", "privileged: true", "mountPath: /dev/shm",
		"imagePullSecrets:\n  - name: pod\n", "notices:\n")
}

func TestOptionsForAWholePod(t *testing.T) {
	wanted := sandbox.Containers{
		Job: &sandbox.Container{
			Image:   "x",
			Options: strings.Fields("--runtime runc --platform linux/x86_64 --hostname ci.local"),
		},
		Services: []sandbox.Container{{Name: "db", Image: "x", Options: []string{"--hostname", "primary"}}},
	}
	expectPod(t, "{}", wanted, "runtimeClassName: runc\n", "kubernetes.io/arch: amd64\n", "hostname: ci\n", "- primary\n")
	expectPod(t, "{spec: {runtimeClassName: gvisor}}", wanted, "runtimeClassName: gvisor\n", "--runtime was left out")
}
