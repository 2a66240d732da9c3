//go:build unix

package pages_test

import (
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/laptop"
	"baton/internal/testenv/sample"
	"net/http"
	"slices"
	"strings"
	"testing"
)

func post(c *cluster.Cluster, path, form string, headers ...string) cluster.Answer {
	return c.Request(http.MethodPost, path, form, append(headers, "Content-Type", "application/x-www-form-urlencoded")...)
}

func TestPagesShowStrangersOnlyWhatIsPublic(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	c.Runner("one")
	const script = `echo "::error::pri""vate"; echo "pri""vate" > $GITHUB_STEP_SUMMARY; echo "ValueError: pri""vate"; exit 1`
	r := c.Add("acme/models", sample.OneJob(script), nil)
	other := c.Add("acme/closed", sample.OneJob(script), nil)
	c.Ended(r.Dispatch())
	c.Ended(other.Dispatch())
	run := r.RunPath(1)
	runs := []string{"/", run, run + "/attempts/1"}
	job := run + "/job/1"
	logs := []string{job, job + "/lines", job + "/search?q=pri", job + "/log.txt", job + "/follow"}
	never := []string{
		"/fleet", "/insights", "/settings", "/dispatch",
		"/?repository=acme/closed", other.RunPath(2), other.RunPath(2) + "/job/2",
		"/acme/absent/actions/runs/1", run + "/job/2/log.txt", r.RunPath(2),
	}

	openWith := map[string][]string{"runs": runs, "logs": slices.Concat(runs, logs)}
	for _, public := range []string{"nothing", "runs", "logs"} {
		open := openWith[public]
		c.Do("repo", "set", r.FullName, "--public", public)
		for _, path := range slices.Concat(runs, logs, never) {
			answer := c.As("").Get(path)
			wrongStatus := (answer.Status == http.StatusOK) != slices.Contains(open, path)
			namesClosed := strings.Contains(answer.Body, ">acme/closed")
			quotesLog := public != "logs" && strings.Contains(answer.Body, "private")
			if wrongStatus || namesClosed || quotesLog {
				t.Errorf("with --public %s, %s answers %d:\n%s", public, path, answer.Status, answer.Body)
			}
		}
	}
	for _, path := range append(logs, run) {
		answer := c.Get(path)
		expect.Text(t, answer.Body+answer.Header.Get("Content-Security-Policy"), "private", "default-src 'none'", "!unsafe-")
	}
	expect.Equal(t, http.StatusUnauthorized, post(c.As(""), "/-/do/rerun", "repository=acme/models&run=1").Status)
}

func TestAFindingLeadsToItsOwnJobAndNamesItsPlace(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	c.Runner("one")
	r := c.Add("acme/models", `
on: workflow_dispatch
jobs:
  a:
    name: same
    runs-on: x
    steps:
      - run: echo a; exit 1
  b:
    name: same
    runs-on: x
    steps:
      - run: seq 50; exit 2`, nil)
	c.Ended(r.Dispatch())
	expect.Text(t, c.Get(r.RunPath(1)).Body, "/job/1?line=", "/job/2?line=", "ci.yml:13:")
	r.Commit("broken", map[string]string{cluster.Workflow: `
on: push
jobs:
  a:
    runs-on: x
    steps: 3`})
	expect.Text(t, c.Get(r.RunPath(r.Sync()[0].ID)).Body, "ci.yml:6:12", "!Re-run")
}

func TestLocalRunsHaveTheSamePagesBehindAKey(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := laptop.NewSite(t, `
on: push
jobs:
  a:
    runs-on: x
    steps:
      - run: 'true'
  b:
    needs: a
    runs-on: x
    steps:
      - run: 'seq 900; echo KeyError: 3; exit 1'`)
	s.Expect(1, nil, "run")

	ui := s.OpenUI()
	expect.Text(t, ui.GetWithoutKey("/runs/1?key=guess"), "with its key", "!KeyError")
	expect.Text(t, ui.Get(ui.Link), `href="/runs/1"`, "!Settings")
	expect.Text(t, ui.Get("/runs/1"), "KeyError: 3", `class="edge"`, "/runs/1/job/2?line=", "!Re-run")
	expect.Text(t, ui.Get("/runs/1/job/2"), ">KeyError: 3<", `!id="L1"`)
}
