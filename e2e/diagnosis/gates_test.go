//go:build unix

package diagnosis_test

import (
	"baton/internal/engine/report"
	"baton/internal/testenv"
	"baton/internal/testenv/clients"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/laptop"
	"baton/internal/testenv/sample"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// gates has a job "test" that fails, and the gates that people write after such a job.
// The jobs named "own-..." also fail after it, but for reasons of their own.
const gates = `
on: push
env:
  UNUSED: x
jobs:
  first:
    needs: [lint, test]
    if: always()
    runs-on: x
    steps:
      - if: contains(needs.*.result, 'failure')
        run: exit 1
  lint:
    runs-on: x
    steps:
      - run: 'true'
  test:
    runs-on: x
    outputs:
      legs: ${{ steps.plan.outputs.legs }}
    steps:
      - run: 'echo "--- FAIL: TestSum (0.00s)"; exit 1'
      - id: plan
        run: echo legs=[1] >> $GITHUB_OUTPUT
  deploy:
    needs: test
    runs-on: x
    steps:
      - run: 'true'
  direct:
    needs: test
    if: ${{ !cancelled() }}
    runs-on: x
    steps:
      - run: |
          check() { if [[ "$2" != 'success' ]]; then echo "::error::it's ${1}"; exit 3; fi; }
          check test "${{ needs.test.result }}"
  job-env:
    needs: deploy
    if: always()
    runs-on: x
    env:
      DEPLOY: ${{ needs.deploy.result }}
    steps:
      - run: test "$DEPLOY" = success
  jq:
    needs: [lint, test]
    if: always()
    runs-on: x
    steps:
      - run: jq --exit-status 'all(.result == "success")' <<< '${{ toJSON(needs) }}'
        shell: bash
  python:
    needs: test
    if: always()
    runs-on: x
    steps:
      - env:
          NEEDS: ${{ toJSON(needs) }}
        shell: python3 {0}
        run: |
          import json, os
          assert all(job["result"] == "success" for job in json.loads(os.environ["NEEDS"]).values())
  on-failure:
    needs: deploy
    if: failure()
    runs-on: x
    steps:
      - run: echo red && exit 1
  two-steps:
    needs: test
    if: always()
    runs-on: x
    steps:
      - id: look
        run: echo "red=${{ needs.test.result != 'success' }}" >> $GITHUB_OUTPUT
      - if: steps.look.outputs.red == 'true'
        run: exit 1
  exported:
    needs: test
    if: always()
    runs-on: x
    steps:
      - run: echo "R=${{ needs.test.result }}" >> $GITHUB_ENV
      - run: test $R = success
  action:
    needs: test
    if: always()
    runs-on: x
    steps:
      - name: Decide
        uses: $/green
        with:
          jobs: ${{ toJSON(needs) }}
  notifies:
    needs: test
    if: always()
    runs-on: x
    steps:
      - if: needs.test.result == 'failure'
        run: uname; exit 1
  called:
    needs: test
    if: always()
    uses: ./.github/workflows/gate.yml
    with:
      red: ${{ needs.test.result != 'success' }}
  on-gates:
    needs: [called, first]
    if: always()
    runs-on: x
    steps:
      - run: test ${{ needs.called.result }} = success
  matrix:
    needs: test
    if: always()
    runs-on: x
    strategy:
      matrix:
        n: ${{ fromJSON(needs.test.outputs.legs) }}
    steps:
      - run: 'true'
  expression:
    needs: test
    if: always()
    runs-on: x
    steps:
      - run: ${{ needs.test.result == 'success' }}
  own-check:
    needs: test
    if: always()
    runs-on: x
    steps:
      - run: 'echo "test: ${{ needs.test.result }}"; test 61 -gt 80'
  own-cleanup:
    needs: test
    if: always()
    runs-on: x
    steps:
      - run: 'echo "test: ${{ needs.test.result }}"; rm absent'
  own-file:
    needs: test
    if: always()
    runs-on: x
    steps:
      - run: echo ${{ needs.test.result }}; test -f absent
  own-exit:
    needs: test
    if: always()
    runs-on: x
    env:
      R: ${{ needs.test.result }}
    steps:
      - run: exit 1
  own-other-need:
    needs: [lint, test]
    if: always()
    runs-on: x
    steps:
      - run: test ${{ needs.lint.result }} = skipped
  own-notifier:
    needs: test
    if: failure()
    runs-on: x
    steps:
      - run: ls absent; exit 1
  own-condition:
    needs: test
    if: always()
    runs-on: x
    steps:
      - if: needs.test.result != 'cancelled'
        run: test 70 -gt 80
  own-outcome:
    needs: test
    if: always()
    runs-on: x
    steps:
      - id: work
        if: needs.test.result != 'cancelled'
        run: ls absent
        continue-on-error: true
      - if: steps.work.outcome == 'failure'
        run: exit 1`

func TestGatesAreFoldedAndOtherFailuresAreNot(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	testenv.Program(t, "jq")
	testenv.Program(t, "python3")
	s := laptop.NewSite(t, gates)
	testenv.WriteFiles(t, s.Dir, map[string]string{
		".github/workflows/gate.yml": `
on:
  workflow_call:
    inputs:
      red:
        type: boolean
jobs:
  gate:
    runs-on: x
    steps:
      - if: inputs.red
        run: exit 1`,
		"green/action.yml": `
inputs:
  jobs: {}
runs:
  using: composite
  steps:
    - shell: bash
      run: echo Some of the required to succeed jobs failed; exit 1`,
	})
	s.Expect(1, laptop.Counts{"failed as a result": 1}, "run")
	var explained report.Explanation
	expect.NoError(t, json.Unmarshal([]byte(s.Expect(0, nil, "explain", "--format", "json")), &explained))
	var got []string
	for _, f := range explained.Findings {
		got = append(got, fmt.Sprint(f.Jobs, f.Consequences))
	}
	slices.Sort(got)
	expect.Equal(t, []string{
		"[own-check] []",
		"[own-cleanup] []",
		"[own-condition] []",
		"[own-exit] []",
		"[own-file] []",
		"[own-notifier] []",
		"[own-other-need] []",
		"[own-outcome] []",
		"[test] [first direct job-env jq python on-failure two-steps exported action notifies " +
			"called / gate on-gates matrix expression]",
	}, got)
}

func TestTheExamplesGateIsFolded(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	example := filepath.Join(testenv.Root(), "examples", "ml-pipeline")
	counts := laptop.Counts{"Gate failed as a result": 1, "Step 'Require every job'": 0}
	laptop.NewSite(t, "").Expect(1, counts, "run", "workflow_dispatch", "-C", example, "--input", "min-accuracy=0.999")
}

func TestAJobThatLacksAFailedJobsArtifactIsFolded(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := clients.NewSite(t, `
on: push
jobs:
  build:
    runs-on: x
    steps:
      - run: exit 1
  publish:
    needs: build
    if: always()
    runs-on: x
    steps:
      - uses: $/js
        with:
          script: await artifact.getArtifact('wheel').catch(e => core.setFailed(e.message))`)
	s.Expect(1, laptop.Counts{"publish failed as a result": 1}, "run")
}

func TestAServerFoldsAGateAndNeverCallsItFlaky(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	c.Runner("one")
	r := c.Add("acme/models", sample.GatedFlake, nil)
	run := c.Ended(r.Dispatch())
	expect.Equal(t, 1, len(run.Findings))
	expect.Equal(t, []string{"gate"}, run.Findings[0].Consequences)
	expect.Text(t, c.Do("runs", "view", "1"), "gate failed as a result")

	gate := fmt.Sprint(r.RunPath(1), "/job/", run.Jobs[0].JobID)
	unit := fmt.Sprint(r.RunPath(1), "/job/", run.Jobs[2].JobID)
	_, folded, _ := strings.Cut(c.Get(r.RunPath(1)).Body, "Failed as a result:")
	folded, _, _ = strings.Cut(folded, "</p>")
	expect.Text(t, folded, `href="`+gate+`"`)
	expect.Text(t, c.Get(gate).Body, "Failed as a result of", `href="`+unit+`"`)
	expect.Text(t, c.Get(unit).Body, "!Failed as a result of")

	c.Do("runs", "rerun", "1")
	c.Succeeds(1)
	expect.Queries(t, c.Do("flaky", r.FullName, "--format", "json"), map[string]string{"join(flaky.*.job)": "unit"})
	expect.Queries(t, c.Do("explain", c.URL+r.RunPath(1)+"/attempts/1", "--format", "json"), map[string]string{
		"join(findings.*.jobs.*)":         "unit",
		"join(findings.*.consequences.*)": "gate",
		"findings[0].history.flaky":       "true",
	})
}

func TestAGateIsFoldedInWhatGhPrints(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	var log strings.Builder
	for _, line := range [][2]string{
		{"done", `##[group]Run if [[ "failure" != "success" ]]; then`},
		{"done", "##[endgroup]"},
		{"done", "##[error]Process completed with exit code 1."},
		{"unit", "##[group]Run pytest"},
		{"unit", "##[endgroup]"},
		{"unit", "FAILED tests/a.py::test_a - assert 0"},
		{"unit", "##[error]Process completed with exit code 1."},
	} {
		fmt.Fprintf(&log, "%s\tUNKNOWN STEP\t2026-01-02T03:00:00.1234567Z %s\n", line[0], line[1])
	}
	s := laptop.NewSite(t, "")
	testenv.WriteFiles(t, s.Dir, map[string]string{"run.log": log.String()})
	s.Expect(0, laptop.Counts{"done failed as a result": 1, "1 finding": 1}, "explain", "run.log")
}
