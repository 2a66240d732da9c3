//go:build linux

package containers_test

import (
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestTheChartRefusesATypoAndAsksNoPodToPullAPrivateImage(t *testing.T) {
	testenv.Slow(t)
	render := func(setting string) string {
		chart := filepath.Join(testenv.Root(), "deploy", "chart")
		helm := exec.CommandContext(t.Context(), testenv.Program(t, "helm"), "template", chart, "--set", "image=x,"+setting)
		out, _ := helm.CombinedOutput() // A refusal shows in the output.
		return string(out)
	}
	expect.Text(t, render("runner.podTemplate.a=1"), "podTemplate", "!kind: Deployment")
	expect.Text(t, render("runner.slots=3"), "--slots=3", "--agent-image=x")
	expect.Text(t, render("imagePullSecrets[0].name=login"), "kind: Deployment", "!--agent-image")
}

func TestTheChartRunsAJobOnKubernetes(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	home := testenv.NewNamespace(t)
	jobs := testenv.NewNamespace(t)
	helm := testenv.Program(t, "helm")
	archive := os.Getenv("BATON_TEST_IMAGE")
	if archive == "" {
		testenv.Absent(t, "needs BATON_TEST_IMAGE, a file from 'docker save' with the Dockerfile's image as baton:test")
	}
	must := func(program string, args ...string) {
		if out, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s\n%s", program, err, out, home.Kubectl("describe", "pods"))
		}
	}
	must("ctr", "images", "import", archive)
	home.Kubectl("label", "namespace", home.Name, "pod-security.kubernetes.io/enforce=restricted")

	// The test bed has neither a provisioner of volumes nor DNS.
	const serviceIP = "10.96.7.7"
	c := cluster.Prepare(t, "baton")
	must("install", "-d", "-o", "10001", c.Data)
	home.Feed(fmt.Sprintf(`
apiVersion: v1
kind: PersistentVolume
metadata:
  name: %s
spec:
  capacity:
    storage: 50Gi
  accessModes: [ReadWriteOnce]
  hostPath:
    path: %q`, home.Name, c.Data), "create", "--filename", "-")
	testenv.WriteFiles(t, c.Root, map[string]string{"values.yaml": fmt.Sprintf(`
image: baton:test
server:
  service:
    clusterIP: %s
  ingress:
    host: ci.example.com
  resources: null
runner:
  serverUrl: http://%[1]s:7700
  namespace: %s
  image: %q
  podTemplates:
    x:
      metadata:
        labels:
          team: a
  resources: null`, serviceIP, jobs.Name, jobs.Image)})
	chart := filepath.Join(testenv.Root(), "deploy", "chart")
	values := filepath.Join(c.Root, "values.yaml")
	install := []string{
		"upgrade", "--install", "ci", chart,
		"--namespace", home.Name, "--values", values, "--wait", "--timeout", "3m",
	}
	must(helm, install...)

	encoded := home.Kubectl("get", "secret", "ci-keys", "--output", "jsonpath={.data.admin-token}")
	token, err := base64.StdEncoding.DecodeString(encoded)
	expect.NoError(t, err)
	c.URL = "http://" + serviceIP + ":7700"
	c.Token = string(token)
	c.Until("the service answers", func() bool { return c.Command("runners").Run() == nil })

	r := &cluster.Repository{Cluster: c, FullName: "acme/models", Dir: filepath.Join(c.Root, "origin")}
	testenv.WriteFiles(t, r.Dir, testenv.WorkflowFiles("ci", fmt.Sprintf(`
on: workflow_dispatch
jobs:
  a:
    runs-on: x
    services:
      idle:
        image: %q
        env:
          A: b
        command: sleep 600
    steps:
      - uses: actions/checkout@v5
      - uses: docker://%[1]s
        with:
          entrypoint: sh
          args: -c "echo from-action > made"
      - run: echo "@$(cat made) $(git log --format=%%s)"`, jobs.Image)))
	r.Git("init", "-qb", "main")
	r.Commit("first", nil)
	r.Git("update-server-info")

	// The pods must reach the repository, so it is served at the test bed's address of this host.
	origin := httptest.NewUnstartedServer(http.FileServer(http.Dir(r.Dir)))
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", os.Getenv("TESTBED_HOST_IP")+":0")
	expect.NoError(t, err)
	_ = origin.Listener.Close()
	origin.Listener = listener
	origin.Start()
	defer origin.Close()
	c.Do("repo", "add", r.FullName, origin.URL+"/.git", "--poll", "0")
	expect.Text(t, c.LogOf(c.Succeeds(r.Dispatch()).Jobs[0], 0), "@from-action first\n")

	// An upgrade keeps the keys.
	keys := func() string { return home.Kubectl("get", "secret", "ci-keys", "--output", "jsonpath={.data}") }
	before := keys()
	must(helm, install...)
	expect.Equal(t, before, keys())
}
