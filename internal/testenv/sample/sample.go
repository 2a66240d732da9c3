// Package sample holds the workflows and scripts that the end-to-end tests of several areas use.
package sample

import (
	"fmt"
	"strings"
)

// OneJob returns a workflow for dispatching, with an input called n. Its one job, a, runs the script in a step called work.
func OneJob(script string) string {
	return Scripted("{workflow_dispatch: {inputs: {n: {}}}}", script)
}

// Scripted is OneJob for other events. They are given as the value of `on`, in one line.
func Scripted(on, script string) string {
	const workflow = `
on: %s
jobs:
  a:
    runs-on: x
    steps:
      - name: work
        run: |
          %s`
	return fmt.Sprintf(workflow, on, strings.ReplaceAll(script, "\n", "\n          "))
}

// Policy returns a repository's files, given the text of its baton.yml.
func Policy(text string) map[string]string {
	return map[string]string{".github/baton.yml": text}
}

// AwaitFile returns a line of shell that waits for a file in $ROOT, such as Cluster.Touch makes.
func AwaitFile(name string) string {
	return `until [ -e "$ROOT/` + name + `" ]; do sleep 0.02; done`
}

// FourJobs has four legs that use the action of fakeorigin.Greeter.
const FourJobs = `
on: push
jobs:
  leg:
    runs-on: x
    strategy:
      fail-fast: false
      matrix:
        n: [1, 2, 3, 4]
    steps:
      - uses: acme/greeter/sub@v1`

// Installing has a job that shows the version of numpy that is in a file, and fails if that is 9.
const Installing = `
on: [workflow_dispatch, push, pull_request]
jobs:
  test:
    runs-on: x
    steps:
      - uses: actions/checkout@v5
      - run: echo "numpy==$(cat version)"; test $(cat version) != 9`

// GatedFlake has a job, unit, that passes only in a run's second attempt, and a gate that fails whenever unit does.
const GatedFlake = `
on: [push, workflow_dispatch]
jobs:
  gate:
    needs: deploy
    if: always()
    runs-on: x
    steps:
      - run: test ${{ needs.deploy.result }} = success
  deploy:
    needs: unit
    runs-on: x
    steps:
      - run: 'true'
  unit:
    runs-on: x
    steps:
      - run: |
          if [ $GITHUB_RUN_ATTEMPT != 2 ]; then
            echo "--- FAIL: TestSum (0.00s)"
            echo "No space left on device"
            exit 1
          fi`

// OwnSignatures is a baton.yml with a signature that asks for a retry.
const OwnSignatures = `
signatures:
  - name: licence
    pattern: 'licence server \w+ is busy'
    example: the licence server eu1 is busy
    cause: network
    summary: The licence server was busy
    advice: ask for more seats
    retry: true`

// SlowAgent is the C source of an agent that takes two seconds to become the real one, which the job must mount at /real.
const SlowAgent = `
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
	if (strcmp(argv[2], "serve") == 0) {
		sleep(2);
	}
	return execv("/real", argv);
}`
