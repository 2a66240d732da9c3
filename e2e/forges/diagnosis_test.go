//go:build unix

package forges_test

import (
	"baton/internal/server/runs/query"
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/fakegithub"
	"baton/internal/testenv/sample"
	"fmt"
	"strings"
	"testing"
)

func TestAPullRequestCannotReplaceABranchsPass(t *testing.T) {
	testenv.Slow(t)
	files := testenv.WorkflowFiles("ci", sample.Installing)
	files["version"] = "0"
	h := onGitHub(t, files)
	h.Do("repo", "set", fakegithub.Repository, "--forks", "run")
	h.Runner("one")
	push := func(version string) query.Run {
		t.Helper()
		payload := h.commit("change", map[string]string{"version": version})
		return h.Ended(h.deliver("push", "ada", payload, "started ci.yml")[0].ID)
	}
	propose := func(number int, version string) query.Run {
		t.Helper()
		p := h.propose(fakegithub.Pull{Number: number, Fork: true}, "change", map[string]string{"version": version})
		p.Branch = "main"
		h.hub.With(func(s *fakegithub.State) { s.Pulls[number] = &p })
		return h.Ended(h.deliver("pull_request", "mallory", h.pullEvent("synchronize", p), "started ci.yml")[0].ID)
	}
	push("1")
	propose(1, "2")
	expect.Equal(t, "[numpy was 2, and is now 9]", cluster.Changes(propose(1, "9")))
	expect.Equal(t, "[numpy was 1, and is now 9]", cluster.Changes(propose(2, "9")))
	expect.Equal(t, "[numpy was 1, and is now 9]", cluster.Changes(push("9")))
}

func TestTheCheckOfAGateSaysWhatFailedFirst(t *testing.T) {
	testenv.Slow(t)
	h := onGitHub(t, testenv.WorkflowFiles("ci", sample.GatedFlake))
	h.Runner("one")
	h.Ended(h.Dispatch())
	check := h.check("gate", "failure")
	expect.Text(t, check.Output.Title, "Failed as a result of 'unit': ")
	expect.Text(t, *check.Output.Summary, "No space left on device", "**Failed as a result:** `gate`")
	expect.Equal(t, 0, len(check.Annotations))
}

func TestAToleratedErrorIsNotGivenAsTheReasonForALaterStep(t *testing.T) {
	testenv.Slow(t)
	files := testenv.WorkflowFiles("ci", `
on: workflow_dispatch
jobs:
  silent:
    runs-on: x
    steps:
      - name: Check
        run: echo "::error::harmless"; exit 1
        continue-on-error: true
      - name: Check
        run: exit 2
      - if: always()
        run: seq 500
  loud:
    runs-on: x
    steps:
      - uses: $/both
      - if: always()
        run: seq 500`)
	files["both/action.yml"] = `
runs:
  using: composite
  steps:
    - name: One
      shell: bash
      run: echo "::error::harmless"; exit 1
      continue-on-error: true
    - name: Two
      shell: bash
      run: seq 20; echo "::error::the model is too large"; exit 3`
	h := onGitHub(t, files)
	h.Runner("one")
	run := h.Ended(h.Dispatch())
	for _, finding := range run.Findings {
		expect.Text(t, fmt.Sprint(finding.Summary, finding.Annotations, finding.Evidence), "!harmless")
	}
	for i, reason := range []string{"Process completed with exit code 2.", "the model is too large"} {
		job := run.Jobs[i]
		page := h.Get(fmt.Sprint(h.RunPath(run.ID), "/job/", job.JobID)).Body
		_, cause, _ := strings.Cut(page, "Cause")
		cause, _, _ = strings.Cut(cause, "</dd>")
		expect.Text(t, cause, reason, "!harmless")

		before, _, _ := strings.Cut(h.LogOf(job, 1), "##[error]"+reason)
		expect.Text(t, page, fmt.Sprintf(`data-target="%d"`, strings.Count(before, "\n")+1))

		var levels []string
		for _, a := range h.check(job.Name, "failure").Annotations {
			if a.Message == "harmless" {
				levels = append(levels, a.Level)
			}
		}
		expect.Equal(t, []string{"warning"}, levels)
	}
}
