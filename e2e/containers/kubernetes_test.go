//go:build unix

package containers_test

import (
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/sample"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestAPodOnKubernetesLogsTheDigestOfItsImage(t *testing.T) {
	testenv.Slow(t)
	p := onKubernetes(t, "")
	p.server.Runner("one", p.flags...)
	id := p.server.Add("acme/models", sample.OneJob(awaitsGo), nil).Dispatch()
	pod := p.podOf(id, 1)
	p.pods.Kubectl("wait", "--for=condition=Ready", "pod/"+pod)
	p.pods.Kubectl("exec", pod, "--", "touch", "/tmp/go")
	expect.Text(t, p.server.LogOf(p.server.Succeeds(id).Jobs[0], 0), "Using the image "+p.pods.Image+" (sha256:")
}

// podded is a server, a namespace, and the flags of a runner whose jobs are pods in that namespace.
type podded struct {
	server *cluster.Cluster
	pods   testenv.Namespace
	flags  []string
}

func onKubernetes(t *testing.T, templates string) podded {
	p := podded{pods: testenv.NewNamespace(t), server: cluster.Parallel(t)}
	testenv.WriteFiles(t, p.server.Root, map[string]string{"pods.yaml": templates})
	p.flags = []string{
		"--executor", "kubernetes",
		"--namespace", p.pods.Name,
		"--image", p.pods.Image,
		"--pod-templates", "pods.yaml",
		"--slots", "8",
	}
	return p
}

func (p podded) expectNothingLeft() {
	p.server.Until("no pod and no secret is left", func() bool {
		return p.pods.Kubectl("get", "pods,secrets", "--output", "name") == ""
	})
}

// podOf waits until the given try of a run's first job has said "ready", and returns the name of its pod.
func (p podded) podOf(id int64, try int) string {
	p.server.Until("the try begins", func() bool { return p.server.View(id).Jobs[0].Tries == try })
	p.server.Logged(id, "ready")
	return regexp.MustCompile(`Pod: (\S+)`).FindStringSubmatch(p.server.LogOf(p.server.View(id).Jobs[0], 0))[1]
}

// awaitsGo is a script that waits until the test makes /tmp/go in its pod.
const awaitsGo = "echo ready; until test -e /tmp/go; do sleep 0.1; done"

func TestAJobOnKubernetesHasItsCheckoutServicesAndActions(t *testing.T) {
	testenv.Slow(t)
	p := onKubernetes(t, `
default:
  metadata:
    labels:
      kueue.x-k8s.io/queue-name: research`)
	p.server.Runner("one", p.flags...)
	r := p.server.Add("acme/models", strings.ReplaceAll(`
on: workflow_dispatch
jobs:
  a:
    runs-on: x
    container:
      image: IMAGE
      options: --shm-size 200m --entrypoint=[tail, -f] --ulimit nofile=99 -e FROM=options
      env:
        KEY: ${{ secrets.KEY }}
    services:
      web_site:
        image: IMAGE
        env:
          PASSWORD: ${{ secrets.KEY }}
        ports: ["9000:8000"]
        options: --health-cmd "curl -sf localhost:8000/x" --health-interval 1s --health-retries 60
        command: sh -c "sleep 1; echo served $(echo $PASSWORD | wc -c) > /tmp/x; busybox httpd -f -p 8000 -h /tmp"
    steps:
      - uses: actions/checkout@v5
      - run: |
          pages=$(curl -sf web_site:8000/x localhost:${{ job.services.web_site.ports[8000] }}/x | xargs)
          echo "@$(git log --format=%s) $FROM ${#KEY} $pages"
          test ! -e /var/run/secrets
      - id: js
        uses: ./js
      - id: docker
        uses: docker://IMAGE
        with:
          entrypoint: sh
          args: -c "echo @$0 $(ls js | xargs); echo out=docker >> $GITHUB_OUTPUT" ${{ secrets.KEY }}
      - run: |
          echo "@${{ steps.js.outputs.out }} ${{ steps.docker.outputs.out }}"
          `+awaitsGo, "IMAGE", p.pods.Image), map[string]string{
		"js/action.yml": `
runs:
  using: node20
  main: main.js`,
		"js/main.js": "require('fs').appendFileSync(process.env.GITHUB_OUTPUT, 'out=node\\n')",
	})
	p.server.Feed("hunter22", "secret", "set", r.FullName, "KEY")
	id := r.Dispatch()
	pod := p.podOf(id, 1)
	expect.Text(t, p.pods.Kubectl("get", "pod", pod, "--output", "yaml"), "queue-name: research", "sizeLimit: 200Mi", "!hunter22")
	p.pods.Kubectl("exec", pod, "--", "touch", "/tmp/go")
	run := p.server.Succeeds(id)
	expect.Text(t, p.server.LogOf(run.Jobs[0], 0)+fmt.Sprint(run.Notices),
		"@first options 8 served 9 served 9\n",
		"@*** action.yml main.js\n",
		"@node docker\n",
		"nothing like the container option --ulimit")
	p.expectNothingLeft()
}

func TestAPodOnKubernetesThatIsDeletedOrEvictedIsRetried(t *testing.T) {
	testenv.Slow(t)
	p := onKubernetes(t, "")
	p.server.Runner("one", p.flags...)
	id := p.server.Add("acme/models", sample.OneJob(awaitsGo), nil).Dispatch()
	p.pods.Kubectl("delete", "pod", p.podOf(id, 1), "--wait=false")
	pod := p.podOf(id, 2)
	p.pods.Feed(fmt.Sprintf(`{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": %q}}`, pod),
		"create", "--raw", fmt.Sprintf("/api/v1/namespaces/%s/pods/%s/eviction", p.pods.Name, pod), "--filename", "-")
	p.pods.Kubectl("exec", p.podOf(id, 3), "--", "touch", "/tmp/go")
	expect.Text(t, fmt.Sprint(p.server.Succeeds(id).Notices),
		"Retried after runner-lost: The job's pod was deleted",
		"Retried after runner-lost: The job's pod was evicted: Eviction API")
	p.expectNothingLeft()
}

func TestFailuresOnKubernetesAreNamedOnce(t *testing.T) {
	testenv.Slow(t)
	p := onKubernetes(t, `
small:
  spec:
    containers:
      - name: job
        resources:
          limits:
            memory: 150Mi`)
	p.server.Runner("one", p.flags...)
	run := p.server.Ended(p.server.Add("acme/models", fmt.Sprintf(`
on: workflow_dispatch
jobs:
  hog:
    runs-on: small
    steps:
      - run: tail /dev/zero
  absent:
    runs-on: x
    container: "%s/absent:1"
    steps:
      - run: "true"
  built:
    runs-on: x
    steps:
      - uses: actions/checkout@v5
      - uses: ./built
  code:
    runs-on: x
    container:
      image: %q
      options: --user 1001
      volumes: ["${{ github.workspace }}/sub:/sub"]
    steps:
      - uses: actions/checkout@v5
      - run: git status && exit 42`, os.Getenv("TESTBED_REGISTRY"), p.pods.Image), map[string]string{
		"built/action.yml": `
runs:
  using: docker
  image: Dockerfile`,
		"built/Dockerfile": "FROM scratch",
	}).Dispatch())
	for i, want := range []string{
		"1 out-of-memory The kernel killed a process for memory: the job's limit is 150 MiB",
		"1 config Cannot pull [^ ]*/absent:1: [^ ]*: not found$",
		"1 config A pod cannot build the action's Dockerfile",
		"1 code .*exit code 42",
	} {
		job := run.Jobs[i]
		got := fmt.Sprint(job.Tries, " ", job.Fault.Cause, " ", job.Fault.Message)
		log := p.server.LogOf(job, 0)
		if !regexp.MustCompile("^"+want).MatchString(got) || strings.Count(log, "##[error]") != 1 {
			t.Errorf("%s: %s\n%s", job.Name, got, log)
		}
	}
	p.expectNothingLeft()
}

func TestARunnerOnKubernetesThatLacksRightsSaysSoAndLives(t *testing.T) {
	testenv.Slow(t)
	p := onKubernetes(t, "{}")
	p.server.Fails(1, `namespaces "absent" not found`, "runner", "--executor", "kubernetes", "--namespace", "absent")
	config := filepath.Join(p.server.Root, "config")
	testenv.WriteFiles(t, p.server.Root, map[string]string{"config": testenv.ReadFile(t, os.Getenv("KUBECONFIG"))})
	p.pods.Kubectl("create", "role", "few", "--resource", "pods", "--verb", "create,get,list,watch")
	p.pods.Kubectl("create", "rolebinding", "few", "--role", "few", "--serviceaccount", p.pods.Name+":default")
	token := p.pods.Kubectl("create", "token", "default")
	p.pods.Kubectl("--kubeconfig", config, "config", "set-credentials", "few", "--token", token)
	p.pods.Kubectl("--kubeconfig", config, "config", "set-context", "--current", "--user", "few")
	p.server.Env = append(p.server.Env, "KUBECONFIG="+config)
	p.server.Runner("one", p.flags...)
	run := p.server.Ended(p.server.Add("acme/models", sample.OneJob("true"), nil).Dispatch())
	expect.Text(t, fmt.Sprint(*run.Jobs[0].Fault), "The cluster refuses the runner", `cannot get resource "pods/exec"`)

	p.pods.Kubectl("create", "role", "exec", "--resource", "pods/exec", "--verb", "create,get")
	p.pods.Kubectl("create", "rolebinding", "exec", "--role", "exec", "--serviceaccount", p.pods.Name+":default")
	p.server.Do("runs", "rerun", fmt.Sprint(run.ID))
	expect.Text(t, fmt.Sprint(p.server.Succeeds(run.ID).Notices),
		"Cleaning up after the job failed", `cannot delete resource "pods"`)
}

func TestJobsOnKubernetesTakeTurnsAtOneGPUAndYieldToPriority(t *testing.T) {
	testenv.Slow(t)
	p := onKubernetes(t, `
gpu:
  spec:
    containers:
      - name: job
        resources:
          limits:
            nvidia.com/gpu: 1
urgent:
  spec:
    priorityClassName: urgent
    containers:
      - name: job
        resources:
          limits:
            nvidia.com/gpu: 1`)
	p.pods.Feed(`
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: urgent
value: 1000`, "apply", "--filename", "-")
	const oneGPU = `{"status": {"capacity": {"nvidia.com/gpu": "1"}, "allocatable": {"nvidia.com/gpu": "1"}}}`
	p.pods.Kubectl("patch", "node", p.pods.Node, "--subresource", "status", "--patch", oneGPU)
	p.server.Runner("one", p.flags...)
	r := p.server.Add("acme/models", strings.Replace(sample.OneJob(awaitsGo), "runs-on: x", "runs-on: ${{ inputs.n }}", 1), nil)
	first := r.Dispatch("n=gpu")
	pod := p.podOf(first, 1)
	second := r.Dispatch("n=gpu")
	p.server.Waits(second, "the job's pod cannot be scheduled: 0/1 nodes are available: 1 Insufficient nvidia.com/gpu")
	p.pods.Kubectl("exec", pod, "--", "touch", "/tmp/go")
	p.server.Succeeds(first)
	p.podOf(second, 1)
	p.pods.Kubectl("exec", p.podOf(r.Dispatch("n=urgent"), 1), "--", "touch", "/tmp/go")
	p.pods.Kubectl("exec", p.podOf(second, 2), "--", "touch", "/tmp/go")
	expect.Text(t, fmt.Sprint(p.server.Succeeds(second).Notices), "Retried after runner-lost: The job's pod was preempted")
}

func TestAJobOnKubernetesOutlivesTheAPIServerButNotItsRunner(t *testing.T) {
	testenv.Slow(t)
	p := onKubernetes(t, "")
	config := testenv.ReadFile(t, os.Getenv("KUBECONFIG"))
	api := p.server.As("")
	api.URL = regexp.MustCompile(`https://([^"]+)`).FindStringSubmatch(config)[1]
	link := api.Link()
	throughLink := strings.TrimPrefix(link.URL, "http://") + `", tls-server-name: testbed`
	testenv.WriteFiles(t, p.server.Root, map[string]string{"kubeconfig": strings.Replace(config, api.URL+`"`, throughLink, 1)})
	p.server.Env = append(p.server.Env, "KUBECONFIG="+filepath.Join(p.server.Root, "kubeconfig"))
	runner := p.server.Runner("one", p.flags...)

	r := p.server.Add("acme/models", sample.OneJob(awaitsGo+`
for i in $(seq 50); do echo line $i; sleep 0.1; done
touch /tmp/done`), nil)
	id := r.Dispatch()
	pod := p.podOf(id, 1)
	link.Break(true)
	p.pods.Kubectl("exec", pod, "--", "sh", "-c", "touch /tmp/go; until test -e /tmp/done; do sleep 0.1; done")
	link.Break(false)
	job := p.server.Succeeds(id).Jobs[0]
	expect.Equal(t, []int{1, 50}, []int{job.Tries, strings.Count(p.server.LogOf(job, 0), "\nline ")})

	p.podOf(r.Dispatch(), 1)
	runner.Kill()
	p.expectNothingLeft()
}
