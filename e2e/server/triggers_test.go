//go:build unix

package server_test

import (
	"baton/internal/server/runs/store"
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/fakeorigin"
	"baton/internal/testenv/sample"
	"fmt"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// started describes each run as "FILE EVENT BRANCH".
func started(runs []store.Run) []string {
	lines := []string{}
	for _, run := range runs {
		lines = append(lines, strings.Join([]string{path.Base(run.Path), run.Event, run.Branch()}, " "))
	}
	return lines
}

func TestPushesAndTagsStartWhatTheirFiltersLetThrough(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	c.Runner("one")
	const tags = `
on:
  push:
    tags: ['v*']
  create:
  delete:
jobs:
  a:
    runs-on: x
    steps:
      - run: 'true'`
	const workflow = `
on:
  push:
    branches: [main]
    paths: ['src/**']
jobs:
  a:
    runs-on: x
    steps:
      - uses: actions/checkout@v5
      - run: |
          checkout="$(cat src/a) $(git describe --tags) $(git branch --show-current) $(git rev-parse HEAD~2)"
          echo "@ $GITHUB_ACTOR $checkout ${{ join(github.event.commits.*.message) }} ${{ github.event.forced }}"`
	r := c.Add("acme/models", workflow, testenv.WorkflowFiles("tags", tags))
	expect.Equal(t, []string{}, started(r.Runs()))

	r.Commit("docs", map[string]string{"README": "x"})
	r.Git("tag", "-am", "one", "v1")
	expect.Equal(t, []string{"tags.yml create v1", "tags.yml push v1"}, started(r.Sync()))
	before := r.Git("rev-parse", "HEAD")
	r.Commit("code", map[string]string{"src/a": "one"})
	r.Commit("more", nil)
	runs := r.Sync()
	expect.Equal(t, []string{"ci.yml push main"}, started(runs))
	expect.Text(t, c.LogOf(c.Succeeds(runs[0].ID).Jobs[0], 0), "\n@ ada one v1-2-g", " main "+before+" code,more false\n")

	r.Commit("quiet [skip ci]", map[string]string{"src/a": "two"})
	r.Git("tag", "-d", "v1")
	expect.Equal(t, []string{"tags.yml delete main"}, started(r.Sync()))
	expect.Equal(t, []string{}, started(r.Sync()))

	r.Commit("break", map[string]string{".github/workflows/tags.yml": `
on: push
jobs:
  a:
    runs-on: x
    step: []`})
	run := c.Ended(r.Sync()[0].ID)
	expect.Equal(t, "failure", run.Conclusion)
	expect.Equal(t, "config", run.Findings[0].Cause)
	expect.Equal(t, ".github/workflows/tags.yml:6:5", run.Findings[0].Location)
	c.Fails(1, "tags.yml:6:5", "runs", "rerun", fmt.Sprint(run.ID))
}

func TestARunKeepsItsCommitAfterAForcePushAndPollingFindsIt(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	const workflow = `
on: push
jobs:
  a:
    runs-on: x
    steps:
      - uses: actions/checkout@v5
      - run: cat file`
	r := c.Add("acme/models", workflow, nil, "--poll", "1s")
	r.Commit("one", map[string]string{"file": "first\n"})
	c.Until("the push is found", func() bool { return len(r.Runs()) == 1 })
	r.Git("reset", "-q", "--hard", "HEAD~")
	r.Commit("two", map[string]string{"file": "second\n"})
	c.Until("the force push is found", func() bool { return len(r.Runs()) == 2 })
	c.Runner("one")
	for i, run := range r.Runs() {
		expect.Text(t, c.LogOf(c.Succeeds(run.ID).Jobs[0], 0), []string{"\nfirst\n", "\nsecond\n"}[i])
	}
}

func TestAShallowCloneIsMirroredToo(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	c.Runner("one")
	r := c.Add("acme/deep", `
on: push
jobs:
  a:
    runs-on: x
    steps:
      - uses: actions/checkout@v5
      - run: git log --format=%s`, nil)
	r.Commit("second", nil)
	r.Git("clone", "-q", "--depth", "1", "file://"+r.Dir, r.Dir+"-shallow")
	r.FullName = "acme/shallow"
	r.Dir += "-shallow"
	c.Do("repo", "add", r.FullName, r.Dir, "--poll", "0")
	r.Commit("third", nil)
	expect.Text(t, c.LogOf(c.Succeeds(r.Sync()[0].ID).Jobs[0], 0), "\nthird\nsecond\n", "!first")
}

func TestDispatchesAreCheckedAndChainedRunsStop(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	c.Runner("one", "--slots", "2")
	const workflow = `
name: CI
run-name: Train on ${{ inputs.gpus }}
on:
  workflow_dispatch:
    inputs:
      gpus:
        type: number
        required: true
      dry:
        type: boolean
      size:
        type: choice
        options: [s, l]
  repository_dispatch:
    types: [data]
jobs:
  a:
    runs-on: x
    steps:
      - run: |
          inputs="${{ inputs.gpus > 4 }} ${{ github.event.inputs.dry }} ${{ inputs.size }}"
          echo "@ $inputs ${{ github.event.client_payload.shard }}"`
	r := c.Add("acme/models", workflow, map[string]string{".github/workflows/after.yml": `
name: After
on:
  workflow_run:
    workflows: [CI, After]
    types: [completed]
jobs:
  a:
    runs-on: x
    steps:
      - run: echo "@ ${{ github.event.workflow_run.id }} ${{ github.event.workflow_run.conclusion }}"`})
	for says, args := range map[string][]string{
		"input 'gpus' is required":             {"ci.yml"},
		"takes a number, not 'many'":           {"ci.yml", "--input", "gpus=many"},
		"did you mean 'gpus'":                  {"CI", "--input", "gpu=1"},
		"has no branch or tag 'dev'":           {"ci.yml", "--ref", "dev"},
		"did you mean 'ci.yml'":                {"ci.yaml"},
		"does not have 'workflow_dispatch' un": {"after.yml"},
	} {
		c.Fails(1, says, append([]string{"dispatch", r.FullName}, args...)...)
	}
	expect.Equal(t, "1", c.Do("dispatch", r.FullName, "ci.yml", "--input", "gpus=8"))
	expect.Equal(t, "Train on 8", c.Succeeds(1).Title)
	expect.Text(t, c.Do("logs", "1"), "] @ true false s")
	c.Until("three runs follow", func() bool { return len(r.Runs()) == 4 })
	c.Succeeds(4)
	expect.Text(t, c.Do("logs", "2"), "] @ 1 success")

	c.Request(http.MethodPut, r.Actions()+"/workflows/after.yml/disable", "")
	testenv.WriteFiles(t, c.Root, map[string]string{"payload.json": "\ufeff{\"shard\": 7}\r\n"})
	c.Fails(0, "No workflow on the default branch listens for 'other'", "dispatch", r.FullName, "--event", "other")
	expect.Equal(t, "5", c.Do("dispatch", r.FullName, "--event", "data", "--payload", "payload.json"))
	expect.Text(t, c.LogOf(c.Succeeds(5).Jobs[0], 0), "\n@ false   7\n")
	expect.Equal(t, []string{
		"ci.yml workflow_dispatch main",
		"after.yml workflow_run main",
		"after.yml workflow_run main",
		"after.yml workflow_run main",
		"ci.yml repository_dispatch main",
	}, started(r.Runs()))
}

func TestATickFiresOnceAcrossRestarts(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	r := c.Add("acme/models", `
on:
  schedule:
    - cron: 0 3 29 2 *
    - cron: 0 4 29 2 *
  workflow_dispatch:
jobs:
  a:
    runs-on: x
    steps:
      - run: echo "@ ${{ github.event.schedule }}"`, nil)
	c.Runner("one")
	c.Server.Kill()
	c.EditDatabase(`UPDATE schedules SET due_at = $1 WHERE cron LIKE '0 4%'`, time.Now().Add(-time.Hour).UnixMilli())
	c.Serve()
	c.Until("the tick has fired", func() bool { return len(r.Runs()) > 0 })
	c.Server.Kill()
	c.Serve()
	run := c.Succeeds(1)
	expect.Text(t, c.LogOf(run.Jobs[0], 0)+run.Notices[0].Summary, "\n@ 0 4 29 2 *\n", "This run was due at")
	r.Commit("unrelated", nil)
	c.Succeeds(r.Dispatch())
	expect.Equal(t, 0, c.Server.Stop())

	// The statement changes a row only if both schedules are due in the future, and there were no more runs.
	c.EditDatabase(`
		UPDATE schedules SET due_at = due_at
		WHERE (SELECT COUNT(*) FROM schedules WHERE due_at > $1) = 2 AND (SELECT COUNT(*) FROM runs) = 2`, time.Now().UnixMilli())
}

func TestAPrivateRepositorysCredentialsStayHidden(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	c.Runner("one")
	r := c.Add("acme/seed", `
on: workflow_dispatch
jobs:
  a:
    runs-on: x
    steps:
      - uses: actions/checkout@v5
      - run: cat .git/config; env`, nil)
	const password = "s3cr3t-pass"
	backend := &cgi.Handler{
		Path: testenv.Program(t, "git"),
		Args: []string{"http-backend"},
		Env:  []string{"GIT_HTTP_EXPORT_ALL=1", "GIT_PROJECT_ROOT=" + filepath.Join(c.Root, "git")},
	}
	forge := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, given, _ := r.BasicAuth(); given != password {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, r)
	}))
	defer forge.Close()

	withPassword := func(password string) string {
		return strings.Replace(forge.URL, "//", "//ada:"+password+"@", 1) + "/acme/seed"
	}
	c.Fails(1, "the server cannot fetch "+forge.URL+"/acme/seed", "repo", "add", "acme/private", withPassword("wrong"))
	c.Do("repo", "add", "acme/private", withPassword(password))
	c.Fails(1, "has acme/PRIVATE already", "repo", "add", "acme/PRIVATE", r.Dir)
	r.FullName = "acme/private"
	log := c.LogOf(c.Succeeds(r.Dispatch()).Jobs[0], 0)
	shown := log + c.Do("repo", "list", "--format", "json") + c.Do("audit") + c.Server.Output()
	expect.Text(t, shown, `url = "`+forge.URL+`/acme/seed"`, "!"+password, "!"+c.RunnerToken())
	expect.Nowhere(t, c.Data, password)

	forge.Close()
	run := c.Succeeds(r.Dispatch())
	expect.Text(t, run.Notices[0].Summary+c.Do("repo", "list"), "this run is of the commit last seen", "git ls-remote")
	c.Do("repo", "remove", r.FullName)
	c.Fails(1, "there is no run 1", "runs", "view", "1")
	mirrors, _ := filepath.Glob(filepath.Join(c.Data, "mirrors", "*.git"))
	expect.Equal(t, 1, len(mirrors))
}

func TestRunnersGetActionsAndCalledWorkflowsFromTheServer(t *testing.T) {
	testenv.Slow(t)
	o := fakeorigin.New(t)
	o.Publish("acme/greeter", fakeorigin.Greeter("hello"))
	c := cluster.Parallel(t, "--offline=false", "--actions-origin", o.URL)
	c.Runner("one", "--slots", "2")
	c.Runner("two", "--slots", "2")
	const workflow = `
on: workflow_call
jobs:
  in:
    runs-on: x
    steps:
      - uses: $/say`
	c.Add("acme/tools", workflow, map[string]string{"say/action.yml": `
runs:
  using: composite
  steps:
    - shell: bash
      run: echo shared`})
	r := c.Add("acme/models", strings.Replace(sample.FourJobs, "push", "workflow_dispatch", 1)+`
  call:
    uses: acme/tools/.github/workflows/ci.yml@main`, nil)
	run := c.Ended(r.Dispatch())
	expect.Equal(t, 4, strings.Count(c.Do("logs", "1"), "] hello"))
	expect.Equal(t, 1, o.Count("/archive/"))
	expect.Text(t, run.Findings[0].Advice, "baton repo set acme/tools --share-actions")

	c.Do("repo", "set", "acme/tools", "--share-actions")
	c.Do("runs", "rerun", "1", "--failed")
	c.Succeeds(1)
	expect.Text(t, c.Do("logs", "1"), "[call / in] shared")
}
