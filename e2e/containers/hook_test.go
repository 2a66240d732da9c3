//go:build linux

package containers_test

import (
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// hookCaller calls Baton as GitHub's runner calls a container hook, through the script in deploy/.
type hookCaller struct {
	t        *testing.T
	root     string
	executor string
	env      []string
}

func (h hookCaller) command(name, args string) *exec.Cmd {
	cmd := exec.CommandContext(h.t.Context(), "bash", filepath.Join(testenv.Root(), "deploy", "hook.sh"))
	cmd.Env = append(os.Environ(), h.env...)
	cmd.Env = append(cmd.Env, "BATON_HOME="+h.root, "BATON_HOOK_EXECUTOR="+h.executor, "RUNNER_NAME="+h.t.Name())
	const request = `{"command": %q, "responseFile": %q, "state": {}, "args": %s}` + "\n"
	cmd.Stdin = strings.NewReader(fmt.Sprintf(request, name, filepath.Join(h.root, "response"), args))
	return cmd
}

func (h hookCaller) step(script string) *exec.Cmd {
	testenv.WriteFiles(h.t, h.root, map[string]string{
		"_work/_temp/step.sh":                      script,
		"_work/_temp/_runner_file_commands/output": "",
	})
	return h.command("run_script_step", `{
		"entryPoint": "bash",
		"entryPointArgs": ["-e", "/__w/_temp/step.sh"],
		"workingDirectory": "/__w/repo/repo",
		"environmentVariables": {"GITHUB_OUTPUT": "/__w/_temp/_runner_file_commands/output"},
		"prependPath": ["/first"]
	}`)
}

func (h hookCaller) expect(cmd *exec.Cmd, code int, parts ...string) {
	h.t.Helper()
	stdout, stderr, got := testenv.OutputOf(cmd)
	expect.Text(h.t, fmt.Sprint(stdout, stderr, "exit ", got, "."), append(parts, fmt.Sprint("exit ", code, "."))...)
}

// preparedJob is the arguments of prepare_job, given an image and a folder.
const preparedJob = `{
	"container": {
		"image": %q,
		"workingDirectory": "/__w/repo/repo",
		"createOptions": "--memory 150m",
		"systemMountVolumes": [{"sourceVolumePath": "%s/_work", "targetVolumePath": "/__w"}]
	},
	"services": [{
		"contextName": "web",
		"image": %[1]q,
		"entryPointArgs": ["sh", "-c", "\"sleep", "1;", "echo", "served>/tmp/x;", "busybox", "httpd", "-f", "-h", "/tmp\""],
		"createOptions": "--health-cmd \"curl -sf localhost/x\" --health-interval 200ms --health-retries 300"
	}]
}`

// containerStep is the arguments of run_container_step, given an image.
const containerStep = `{
	"image": %q,
	"entryPoint": "sh",
	"entryPointArgs": ["-c", "\"echo", "$A;", "exit", "3\""],
	"environmentVariables": {"A": "in its own"}
}`

// prepareHook prepares a job and checks what every executor must do with its steps. The job's container is left running.
func prepareHook(t *testing.T, executor, image string, env ...string) hookCaller {
	t.Parallel()
	root, err := os.MkdirTemp("", "hook") // The path of a socket must be short.
	expect.NoError(t, err)
	h := hookCaller{t: t, root: root, executor: executor, env: env}
	t.Cleanup(func() { _ = os.RemoveAll(root) })
	testenv.WriteFiles(t, root, map[string]string{"_work/repo/repo/.keep": "", "_work/_temp/.keep": "", "response": ""})

	absent := os.Getenv("TESTBED_REGISTRY") + "/absent"
	h.expect(h.command("prepare_job", fmt.Sprintf(preparedJob, absent, root)), 1, "::error::config: ", "absent")
	h.expect(h.command("prepare_job", fmt.Sprintf(preparedJob, image, root)), 0)
	expect.Queries(t, testenv.ReadFile(t, root, "response"), map[string]string{
		"isAlpine":                     "false",
		"context.container.id != ''":   "true",
		"context.services[0].id != ''": "true",
	})

	failing := h.step(`echo "$(curl -sf web/x) ${PATH%%:*}"; echo a=b >> $GITHUB_OUTPUT; exit 42`)
	h.expect(failing, 42, "served /first\n", "!::error::")
	expect.Equal(t, "a=b\n", testenv.ReadFile(t, root, "_work/_temp/_runner_file_commands/output"))
	h.expect(h.step("tail /dev/zero"), 137,
		"::error::out-of-memory: The kernel killed a process for memory: the job's limit is 150 MiB")
	h.expect(h.command("run_container_step", fmt.Sprintf(containerStep, image)), 3, "in its own\n")
	h.interrupt("trap 'echo tidied; exit 5' INT", 5, "tidied\n", func(cmd *exec.Cmd) {
		_ = cmd.Process.Signal(os.Interrupt)
	})
	return h
}

// interrupt does something to a step that has begun.
func (h hookCaller) interrupt(script string, code int, want string, do func(*exec.Cmd)) {
	h.t.Helper()
	cmd := h.step(script + "; sh -c 'echo ready; exec sleep 600'")
	pipe, err := cmd.StdoutPipe()
	expect.NoError(h.t, err)
	expect.NoError(h.t, cmd.Start())

	output := bufio.NewReader(pipe)
	_, _ = output.ReadString('\n')
	do(cmd)
	rest, _ := io.ReadAll(output)
	expect.Text(h.t, string(rest), want)
	expect.Equal(h.t, code, testenv.ExitCode(cmd.Wait()))
}

func TestBatonIsAHook(t *testing.T) {
	testenv.Slow(t)
	h := prepareHook(t, "docker", testenv.Image(t))
	h.expect(h.command("cleanup_job", "{}"), 0)
	h.expect(h.step("true"), 1, "::error::executor: the job's container is gone")
	h.expect(h.command("build_job", "{}"), 2, "'build_job' is no command")
}

func TestBatonIsAHookOnKubernetes(t *testing.T) {
	testenv.Slow(t)
	namespace := testenv.NewNamespace(t)
	dir := t.TempDir()
	config := filepath.Join(dir, "config")
	testenv.WriteFiles(t, dir, map[string]string{"config": testenv.ReadFile(t, os.Getenv("KUBECONFIG"))})
	namespace.Kubectl("--kubeconfig", config, "config", "set-context", "--current", "--namespace", namespace.Name)
	h := prepareHook(t, "kubernetes", namespace.Image, "KUBECONFIG="+config)
	h.interrupt("true", 1, "::error::runner-lost: The job's pod was deleted\n", func(*exec.Cmd) {
		namespace.Kubectl("delete", "pods", "--all")
	})
	h.expect(h.command("cleanup_job", "{}"), 0)
}

func TestARunnerDrivesAHookAndReportsEachFailureOnce(t *testing.T) {
	testenv.Slow(t)
	image := testenv.Image(t)
	c := cluster.Parallel(t, "--max-retries", "0")
	// As GitHub's hooks do, this one says that a step has failed but hides the exit code.
	testenv.WriteFiles(t, c.Root, map[string]string{"hook.sh": `
test $ACTIONS_RUNNER_OWN_SETTING && baton hook && exit
echo "::error::Error: the step failed"
exit 1`})
	c.Env = append(c.Env, "ACTIONS_RUNNER_OWN_SETTING=1", "ACTIONS_RUNNER_CONTAINER_HOOKS="+filepath.Join(c.Root, "hook.sh"))
	c.Fails(2, "--slots 1", "runner", "--slots", "2")
	c.Runner("one")
	job := c.Ended(c.Add("acme/models", fmt.Sprintf(`
on: workflow_dispatch
jobs:
  a:
    runs-on: x
    container: %q
    steps:
      - uses: actions/checkout@v5
      - id: js
        uses: ./js
      - id: docker
        uses: docker://%s
        with:
          entrypoint: sh
          args: -c "echo out=$(ls js | xargs) >> $GITHUB_OUTPUT"
      - run: |
          echo "@${{ steps.js.outputs.out }} ${{ steps.docker.outputs.out }} $PWD"
          exit 42`, image, image), map[string]string{
		"js/action.yml": `
runs:
  using: node20
  main: main.js`,
		"js/main.js": "require('fs').appendFileSync(process.env.GITHUB_OUTPUT, 'out=node\\n')",
	}).Dispatch()).Jobs[0]
	log := c.LogOf(job, 0)
	expect.Text(t, log, "@node action.yml main.js /__w/models/models\n", "##[error]Process completed with exit code 42.")
	expect.Equal(t, 1, strings.Count(log, "##[error]"))
}
