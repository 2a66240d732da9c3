//go:build unix

package main

import (
	"baton/internal/engine/report"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// shortLease is as short as a loaded test machine can keep.
const shortLease = "--lease=4s"

func newCluster(t *testing.T, flags ...string) *cluster.Cluster {
	t.Helper()
	t.Parallel()
	testenv.Program(t, "git")
	return cluster.New(t, "baton", flags...)
}

// oneJob is a workflow for dispatching, with one job that has the script as its one step.
func oneJob(script string) string {
	return "on: {workflow_dispatch: {inputs: {n: {}}}}\njobs:\n  a:\n    runs-on: x\n    steps:\n      - name: work\n        run: |\n          " + strings.ReplaceAll(script, "\n", "\n          ")
}

// awaitFile is a line of shell that waits for Cluster.Touch.
func awaitFile(name string) string {
	return `until [ -e "$ROOT/` + name + `" ]; do sleep 0.02; done`
}

func expectText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if absent, negated := strings.CutPrefix(part, "!"); strings.Contains(text, absent) == negated {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func expectEqual[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// editDatabase changes the data of a server that has stopped, as the passing of time would.
func editDatabase(t *testing.T, c *cluster.Cluster, statement string, args ...any) {
	t.Helper()
	db, err := database.Open(t.Context(), filepath.Join(c.Data, "server.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	if changed, err := db.Change(t.Context(), statement, args...); !changed {
		t.Fatal("nothing changed: ", err)
	}
}

func TestTheCasesEndAlikeOnAServerAndLocally(t *testing.T) {
	dirs, _ := filepath.Glob(filepath.Join(testenv.Shared(t, "cases"), "*"))
	c := newCluster(t)
	c.Runner("remote", "--labels", "ubuntu-latest", "--slots", "4")
	outline := func(jobs []report.Job) (lines []string) {
		for _, job := range jobs {
			lines = append(lines, fmt.Sprint(job.Key, job.Name, job.Conclusion, job.Tolerated, job.Attempts, job.Outputs, job.Notices))
			for _, step := range job.Steps {
				lines = append(lines, fmt.Sprint("  ", step.Name, step.Outcome, step.Conclusion))
			}
		}
		return lines
	}
	for _, dir := range dirs {
		r := c.Add("cases/"+filepath.Base(dir), oneJob("true"), nil)
		if err := os.CopyFS(r.Dir, os.DirFS(dir)); err != nil {
			t.Fatal(err)
		}
		r.Commit("case", nil)
		runs := r.Sync()
		if len(runs) != 1 {
			t.Fatalf("%s started %d runs", dir, len(runs))
		}
		var local report.Report
		stdout, _, _ := outputOf(baton(t, dir, "run", "-W", ".github/workflows/case.yml", "--format", "json"))
		if err := json.Unmarshal([]byte(stdout), &local); err != nil {
			t.Fatal(err)
		}
		run := c.Succeeds(runs[0].ID)
		expectEqual(t, outline(local.Jobs), outline(run.Jobs))
		expectEqual(t, local.Notices, run.Notices)
		expectText(t, c.Do("logs", fmt.Sprint(run.ID)), "] CASE-OK")
	}
	expectEqual(t, 12, len(dirs))
}

func started(runs []store.Run) []string {
	lines := []string{}
	for _, run := range runs {
		lines = append(lines, strings.Join([]string{path.Base(run.Path), run.Event, run.Branch()}, " "))
	}
	return lines
}

func TestPushesAndTagsStartWhatTheirFiltersLetThrough(t *testing.T) {
	c := newCluster(t)
	c.Runner("one")
	const jobs = "\njobs: {a: {runs-on: x, steps: [run: 'true']}}"
	r := c.Add("acme/models", `
on: {push: {branches: [main], paths: ['src/**']}}
jobs:
  a:
    runs-on: x
    steps:
      - uses: actions/checkout@v5
      - run: echo "@ $GITHUB_ACTOR $(cat src/a) $(git describe --tags) $(git branch --show-current) $(git rev-parse HEAD~2) ${{ join(github.event.commits.*.message) }} ${{ github.event.forced }}"`,
		map[string]string{".github/workflows/tags.yml": "on: {push: {tags: ['v*']}, create: , delete: }" + jobs})
	expectEqual(t, []string{}, started(r.Runs()))

	r.Commit("docs", map[string]string{"README": "x"})
	r.Git("tag", "-am", "one", "v1")
	expectEqual(t, []string{"tags.yml create v1", "tags.yml push v1"}, started(r.Sync()))
	before := r.Git("rev-parse", "HEAD")
	r.Commit("code", map[string]string{"src/a": "one"})
	r.Commit("more", nil)
	runs := r.Sync()
	expectEqual(t, []string{"ci.yml push main"}, started(runs))
	expectText(t, c.LogOf(c.Succeeds(runs[0].ID).Jobs[0], 0), "\n@ ada one v1-2-g", " main "+before+" code,more false\n")

	r.Commit("quiet [skip ci]", map[string]string{"src/a": "two"})
	r.Git("tag", "-d", "v1")
	expectEqual(t, []string{"tags.yml delete main"}, started(r.Sync()))
	expectEqual(t, []string{}, started(r.Sync()))

	r.Commit("break", map[string]string{".github/workflows/tags.yml": "on: push\njobs: {a: {runs-on: x, step: []}}"})
	run := c.Ended(r.Sync()[0].ID)
	expectEqual(t, "failure config .github/workflows/tags.yml:2:24", fmt.Sprint(run.Conclusion, " ", run.Findings[0].Cause, " ", run.Findings[0].Location))
	c.Fails(1, "tags.yml:2:24", "runs", "rerun", fmt.Sprint(run.ID))
}

func TestARunKeepsItsCommitAfterAForcePushAndPollingFindsIt(t *testing.T) {
	c := newCluster(t)
	r := c.Add("acme/models", "on: push\njobs: {a: {runs-on: x, steps: [uses: actions/checkout@v5, run: cat file]}}", nil, "--poll", "1s")
	r.Commit("one", map[string]string{"file": "first\n"})
	c.Until("the push is found", func() bool { return len(r.Runs()) == 1 })
	r.Git("reset", "-q", "--hard", "HEAD~")
	r.Commit("two", map[string]string{"file": "second\n"})
	c.Until("the force push is found", func() bool { return len(r.Runs()) == 2 })
	c.Runner("one")
	for i, run := range r.Runs() {
		expectText(t, c.LogOf(c.Succeeds(run.ID).Jobs[0], 0), []string{"\nfirst\n", "\nsecond\n"}[i])
	}
}

func TestAShallowCloneIsMirroredToo(t *testing.T) {
	c := newCluster(t)
	c.Runner("one")
	r := c.Add("acme/deep", "on: push\njobs: {a: {runs-on: x, steps: [uses: actions/checkout@v5, run: git log --format=%s]}}", nil)
	r.Commit("second", nil)
	r.Git("clone", "-q", "--depth", "1", "file://"+r.Dir, r.Dir+"-shallow")
	r.FullName = "acme/shallow"
	r.Dir = r.Dir + "-shallow"
	c.Do("repo", "add", r.FullName, r.Dir, "--poll", "0")
	r.Commit("third", nil)
	expectText(t, c.LogOf(c.Succeeds(r.Sync()[0].ID).Jobs[0], 0), "\nthird\nsecond\n", "!first")
}

func TestDispatchesAreCheckedAndChainedRunsStop(t *testing.T) {
	c := newCluster(t)
	c.Runner("one", "--slots", "2")
	r := c.Add("acme/models", `
name: CI
run-name: Train on ${{ inputs.gpus }}
on:
  workflow_dispatch: {inputs: {gpus: {type: number, required: true}, dry: {type: boolean}, size: {type: choice, options: [s, l]}}}
  repository_dispatch: {types: [data]}
jobs: {a: {runs-on: x, steps: [run: 'echo "@ ${{ inputs.gpus > 4 }} ${{ github.event.inputs.dry }} ${{ inputs.size }} ${{ github.event.client_payload.shard }}"']}}`,
		map[string]string{".github/workflows/after.yml": `
name: After
on: {workflow_run: {workflows: [CI, After], types: [completed]}}
jobs: {a: {runs-on: x, steps: [run: 'echo "@ ${{ github.event.workflow_run.id }} ${{ github.event.workflow_run.conclusion }}"']}}`})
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
	expectEqual(t, "1", c.Do("dispatch", r.FullName, "ci.yml", "--input", "gpus=8"))
	expectEqual(t, "Train on 8", c.Succeeds(1).Title)
	expectText(t, c.Do("logs", "1"), "] @ true false s")
	c.Until("three runs follow", func() bool { return len(r.Runs()) == 4 })
	c.Succeeds(4)
	expectText(t, c.Do("logs", "2"), "] @ 1 success")

	c.Request(http.MethodPut, r.Actions()+"/workflows/after.yml/disable", "")
	testenv.WriteFiles(t, c.Root, map[string]string{"payload.json": "\ufeff{\"shard\": 7}\r\n"})
	c.Fails(0, "No workflow on the default branch listens for 'other'", "dispatch", r.FullName, "--event", "other")
	expectEqual(t, "5", c.Do("dispatch", r.FullName, "--event", "data", "--payload", "payload.json"))
	expectText(t, c.LogOf(c.Succeeds(5).Jobs[0], 0), "\n@ false   7\n")
	expectEqual(t, []string{"ci.yml workflow_dispatch main", "after.yml workflow_run main", "after.yml workflow_run main", "after.yml workflow_run main", "ci.yml repository_dispatch main"}, started(r.Runs()))
}

func TestATickFiresOnceAcrossRestarts(t *testing.T) {
	c := newCluster(t)
	r := c.Add("acme/models", "on: {schedule: [cron: '0 3 29 2 *', cron: '0 4 29 2 *'], workflow_dispatch: }\njobs: {a: {runs-on: x, steps: [run: 'echo \"@ ${{ github.event.schedule }}\"']}}", nil)
	c.Runner("one")
	c.Server.Kill()
	editDatabase(t, c, `UPDATE schedules SET due_at = $1 WHERE cron LIKE '0 4%'`, time.Now().Add(-time.Hour).UnixMilli())
	c.Serve()
	c.Until("the tick has fired", func() bool { return len(r.Runs()) > 0 })
	c.Server.Kill()
	c.Serve()
	run := c.Succeeds(1)
	expectText(t, c.LogOf(run.Jobs[0], 0)+run.Notices[0].Summary, "\n@ 0 4 29 2 *\n", "This run was due at")
	r.Commit("unrelated", nil)
	c.Succeeds(r.Dispatch())
	c.Server.Signal(syscall.SIGTERM)
	expectEqual(t, 0, c.Server.Exit())
	editDatabase(t, c, `UPDATE schedules SET due_at = due_at WHERE (SELECT COUNT(*) FROM schedules WHERE due_at > $1) = 2 AND (SELECT COUNT(*) FROM runs) = 2`, time.Now().UnixMilli())
}

func TestAPrivateRepositorysCredentialsStayHidden(t *testing.T) {
	c := newCluster(t)
	c.Runner("one")
	r := c.Add("acme/seed", "on: workflow_dispatch\njobs: {a: {runs-on: x, steps: [uses: actions/checkout@v5, run: cat .git/config; env]}}", nil)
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
	c.Fails(1, "the server cannot fetch "+forge.URL+"/acme/seed", "repo", "add", "acme/private", strings.Replace(forge.URL, "//", "//ada:wrong@", 1)+"/acme/seed")
	c.Do("repo", "add", "acme/private", strings.Replace(forge.URL, "//", "//ada:"+password+"@", 1)+"/acme/seed")
	c.Fails(1, "has acme/PRIVATE already", "repo", "add", "acme/PRIVATE", r.Dir)
	r.FullName = "acme/private"
	log := c.LogOf(c.Succeeds(r.Dispatch()).Jobs[0], 0)
	expectText(t, log+c.Do("repo", "list", "--format", "json")+c.Do("audit")+c.Server.Output(), "url = \""+forge.URL+"/acme/seed\"", "!"+password, "!"+c.RunnerToken())
	expectNowhere(t, c.Data, password)

	forge.Close()
	run := c.Succeeds(r.Dispatch())
	expectText(t, run.Notices[0].Summary+c.Do("repo", "list"), "this run is of the commit last seen", "git ls-remote")
	c.Do("repo", "remove", r.FullName)
	c.Fails(1, "there is no run 1", "runs", "view", "1")
	mirrors, _ := filepath.Glob(filepath.Join(c.Data, "mirrors", "*.git"))
	expectEqual(t, 1, len(mirrors))
}

// expectNowhere searches every file under a folder.
func expectNowhere(t *testing.T, dir string, secrets ...string) {
	t.Helper()
	_ = filepath.WalkDir(dir, func(path string, _ os.DirEntry, _ error) error {
		content, _ := os.ReadFile(path)
		if i := slices.IndexFunc(secrets, func(secret string) bool {
			return strings.Contains(string(content), secret)
		}); i >= 0 {
			t.Errorf("%s holds %s", path, secrets[i])
		}
		return nil
	})
}

func TestRunnersGetActionsAndCalledWorkflowsFromTheServer(t *testing.T) {
	o := newOrigin(t)
	o.publish("acme/greeter", greeter("hello"))
	c := newCluster(t, "--offline=false", "--actions-origin", o.URL)
	c.Runner("one", "--slots", "2")
	c.Runner("two", "--slots", "2")
	c.Add("acme/tools", "on: workflow_call\njobs: {in: {runs-on: x, steps: [uses: $/say]}}", map[string]string{"say/action.yml": "runs: {using: composite, steps: [{shell: bash, run: echo shared}]}"})
	r := c.Add("acme/models", strings.Replace(fourJobs, "push", "workflow_dispatch", 1)+"\n  call: {uses: acme/tools/.github/workflows/ci.yml@main}", nil)
	run := c.Ended(r.Dispatch())
	expectEqual(t, 4, strings.Count(c.Do("logs", "1"), "] hello"))
	expectEqual(t, 1, o.count("/archive/"))
	expectText(t, run.Findings[0].Advice, "baton repo set acme/tools --share-actions")

	c.Do("repo", "set", "acme/tools", "--share-actions")
	c.Do("runs", "rerun", "1", "--failed")
	c.Succeeds(1)
	expectText(t, c.Do("logs", "1"), "[call / in] shared")
}
