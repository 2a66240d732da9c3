//go:build unix

package local_test

import (
	"archive/zip"
	"baton/internal/testenv"
	"baton/internal/testenv/browser"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/laptop"
	"bufio"
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// gatedWorkflow has a job that waits for the file $GATE, and whose log is begun before a matrix in front of it has any legs.
const gatedWorkflow = `
on: push
jobs:
  late:
    needs: gated
    runs-on: x
    strategy:
      matrix:
        n: ${{ fromJSON(needs.gated.outputs.legs) }}
    steps:
      - run: echo "@leg ${{ matrix.n }}"
  gated:
    runs-on: x
    outputs:
      legs: ${{ steps.wait.outputs.legs }}
    steps:
      - id: wait
        run: |
          echo @before
          until [ -e "$GATE" ]; do test -d "${GATE%/*}"; sleep 0.02; done
          echo @after
          echo 'legs=[1,2,3]' >> "$GITHUB_OUTPUT"`

// gatedSite returns a site for gatedWorkflow, and what lets its job go on.
func gatedSite(t *testing.T) (s *laptop.Site, open func()) {
	dir := t.TempDir()
	s = laptop.NewSite(t, gatedWorkflow, "GATE="+filepath.Join(dir, "open"))
	return s, func() { testenv.WriteFiles(t, dir, map[string]string{"open": ""}) }
}

// background is a command that goes on beside the test.
type background struct {
	cmd *exec.Cmd
	out *bufio.Reader
}

// startUntil starts a command, and returns once it has printed a line with a text. It also returns all up to there.
func startUntil(t *testing.T, cmd *exec.Cmd, text string) (background, string) {
	t.Helper()
	pipe, err := cmd.StdoutPipe()
	expect.NoError(t, err)
	expect.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // The end of the test's context has killed it.

	b := background{cmd: cmd, out: bufio.NewReader(pipe)}
	var printed string
	for !strings.Contains(printed, text) {
		line, err := b.out.ReadString('\n')
		if err != nil {
			t.Fatalf("%v ended without %q:\n%s", cmd.Args, text, printed)
		}
		printed += line
	}
	return b, printed
}

// finish waits for the command to succeed, and returns the rest of what it printed.
func (b background) finish(t *testing.T) string {
	t.Helper()
	rest, _ := io.ReadAll(b.out) // Wait reports a command that broke off.
	if err := b.cmd.Wait(); err != nil {
		t.Fatalf("%v: %v\n%s", b.cmd.Args, err, rest)
	}
	return string(rest)
}

// untilItShows reads something again and again until it has a text.
func untilItShows(t *testing.T, text string, read func() string) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for {
		got := read()
		if strings.Contains(got, text) {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("%q never showed in:\n%s", text, got)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func TestALocalRunInProgressCanBeListedAndFollowed(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s, open := gatedSite(t)
	run, _ := startUntil(t, s.Command("run"), "] @before")
	follower, log := startUntil(t, s.Command("logs", "--local", "1", "--follow"), "] @before")

	expect.Queries(t, s.Expect(0, nil, "runs", "--local", "--status", "in_progress", "--format", "json"), map[string]string{
		"join(runs.*.id)":    "1",
		"runs[0].conclusion": "",
	})
	s.Expect(0, laptop.Counts{"in progress: 1 running, 1 waiting": 1}, "runs", "view", "--local", "1")

	open()
	run.finish(t)
	log += follower.finish(t)
	for _, line := range []string{"[gated] @before\n", "[gated] @after\n", "[late (1)] @leg 1\n", "[late (3)] @leg 3\n"} {
		if strings.Count(log, line) != 1 {
			t.Errorf("%q does not show once in:\n%s", line, log)
		}
	}
}

func TestAKilledLocalRunShowsAsLost(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s, open := gatedSite(t)
	run, _ := startUntil(t, s.Command("run"), "] @before")
	untilItShows(t, "1 running", func() string { return s.Expect(0, nil, "runs", "view", "--local", "1") })
	expect.NoError(t, run.cmd.Process.Kill())
	_ = run.cmd.Wait() // Its job lives on, and must not keep the run in progress.

	expect.Queries(t, s.Expect(1, nil, "runs", "watch", "--local", "1", "--format", "json"), map[string]string{
		"status":                  "completed",
		"conclusion":              "failure",
		"join(jobs.*.conclusion)": "skipped,failure",
		"join(findings.*.cause)":  "runner-lost",
	})
	s.Expect(0, laptop.Counts{"[gated] @before": 1}, "logs", "--local", "1", "--follow")
	s.Expect(0, laptop.Counts{"'baton run' was killed": 1}, "explain", "--local", "1")

	open()
	s.Expect(0, nil, "run")
	expect.Queries(t, s.Expect(0, nil, "runs", "--local", "--format", "json"), map[string]string{
		"join(runs.*.conclusion)": "success,failure",
	})
}

// retriedSite returns a site whose one job fails on its first try, in a way that its policy retries.
func retriedSite(t *testing.T) *laptop.Site {
	const workflow = `
on: push
jobs:
  fetch:
    runs-on: x
    steps:
      - run: |
          if mkdir "$TRIED" 2>/dev/null; then echo '@first: the mirror is busy'; exit 1; fi
          echo @second`
	s := laptop.NewSite(t, workflow, "TRIED="+filepath.Join(t.TempDir(), "tried"))
	testenv.WriteFiles(t, s.Dir, map[string]string{".github/baton.yml": `
defaults:
  retries: 1
signatures:
  - pattern: the mirror is busy
    cause: network
    retry: true`})
	return s
}

func TestEachTryOfALocalJobHasItsOwnLog(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := retriedSite(t)
	run, _ := startUntil(t, s.Command("run"), "will be retried")
	untilItShows(t, "try 1 failed (network)  waiting to be retried", func() string {
		return s.Expect(0, nil, "runs", "view", "--local", "1")
	})
	s.Expect(0, laptop.Counts{"\n@first": 0, "\n@second": 1}, "logs", "--local", "1", "--job", "fetch", "--try", "2", "--follow")
	run.finish(t)

	s.Expect(0, laptop.Counts{"] @first": 1, "] @second": 0}, "logs", "--local", "1", "--try", "1")
	s.Expect(0, laptop.Counts{"] @first": 1, "] @second": 1}, "logs", "--local", "1")
	expect.Queries(t, s.Expect(0, nil, "flaky", "--local", "--format", "json"), map[string]string{"join(flaky.*.job)": "fetch"})

	ui := s.OpenUI()
	expect.Text(t, ui.Get("/runs/1/job/1"), ">@second<", "!>@first", "?try=1")
	expect.Text(t, ui.Get("/runs/1/job/1?try=1"), ">@first: the mirror is busy<", "!>@second<", ">network")
}

const uploadingWorkflow = `
on: [push, workflow_dispatch]
jobs:
  build:
    runs-on: x
    steps:
      - uses: actions/checkout@v4
      - uses: ./upload`

// uploadingAction returns the files of an action that needs no npm package. It uploads the packed artifact "wheel",
// the plain file "notes.txt" and the cache entry "deps".
func uploadingAction(t *testing.T) map[string]string {
	testenv.Program(t, "node")
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	file, err := archive.Create("dist/model.whl")
	expect.NoError(t, err)
	if _, err := file.Write([]byte("weights")); err != nil {
		t.Fatal(err)
	}
	expect.NoError(t, archive.Close())
	return map[string]string{
		"wheel.zip": packed.String(),
		"upload/action.yml": `
runs:
  using: node24
  main: main.mjs`,
		"upload/main.mjs": `
			import {readFileSync} from 'node:fs'
			const {ACTIONS_RESULTS_URL: base, ACTIONS_RUNTIME_TOKEN: token} = process.env
			const {run_key} = JSON.parse(Buffer.from(token.split('.')[1], 'base64url'))
			const prefix = '/twirp/github.actions.results.api.v1.'
			const call = async (method, members) => (await fetch(new URL(prefix + method, base), {
				method: 'POST',
				headers: {Authorization: 'Bearer ' + token, 'Content-Type': 'application/json'},
				body: JSON.stringify({workflow_run_backend_id: run_key, ...members}),
			})).json()
			const upload = async (create, finalize, members, body) => {
				await fetch((await call(create, members)).signed_upload_url, {method: 'PUT', body})
				await call(finalize, {...members, size: String(body.length), size_bytes: String(body.length)})
			}
			const artifact = ['ArtifactService/CreateArtifact', 'ArtifactService/FinalizeArtifact']
			await upload(...artifact, {name: 'wheel'}, readFileSync('wheel.zip'))
			await upload(...artifact, {name: 'notes.txt', mime_type: 'text/plain'}, 'hello')
			const cache = ['CacheService/CreateCacheEntry', 'CacheService/FinalizeCacheEntryUpload']
			await upload(...cache, {key: 'deps', version: 'v'}, 'pip')`,
	}
}

func expectUploadedFiles(t *testing.T, dir string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	if err != nil || len(entries) != 2 {
		t.Fatalf("the folder has %v, %v", entries, err)
	}
	if testenv.ReadFile(t, dir, "wheel/dist/model.whl") != "weights" || testenv.ReadFile(t, dir, "notes.txt") != "hello" {
		t.Error("the downloaded files differ")
	}
}

func TestTheSummaryNamesTheCommandThatGetsTheArtifacts(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := laptop.NewSite(t, uploadingWorkflow)
	testenv.WriteFiles(t, s.Dir, uploadingAction(t))
	for _, c := range []struct{ run, want string }{
		{"run", "artifacts download --run 1"},
		{"run --repository acme/models", "artifacts download --run 2 --repository github.com/acme/models"},
	} {
		summary := s.Expect(0, laptop.Counts{"Artifacts: notes.txt (5 B), wheel (": 1}, strings.Fields(c.run)...)
		_, command, _ := strings.Cut(summary, "Get them with: baton ")
		if command != c.want+"\n" {
			t.Errorf("baton %s suggests %q", c.run, command)
		}
		dir := t.TempDir()
		s.Expect(0, nil, append(strings.Fields(command), "-D", dir)...)
		expectUploadedFiles(t, dir)
	}
}

func TestTheLocalPagesOfferARunsOwnArtifactsBehindTheKey(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	home := t.TempDir()
	s := laptop.NewSite(t, uploadingWorkflow, "BATON_HOME="+home)
	files := uploadingAction(t)
	testenv.WriteFiles(t, s.Dir, files)
	s.Expect(0, nil, "run")
	ui := s.OpenUI()

	expect.Text(t, ui.Get("/runs/1"), `href="/runs/1/artifacts/1">wheel<`, `href="/runs/1/artifacts/2">notes.txt<`)
	expect.Text(t, ui.Get("/runs/1/artifacts/1"), files["wheel.zip"])
	expect.Text(t, ui.Get("/runs/1/artifacts/2"), "hello")
	expect.Text(t, ui.GetWithoutKey("/runs/1/artifacts/2"), "with its key", "!hello")

	// The next run gets the same number, and must not show the artifacts of the first.
	expect.NoError(t, os.RemoveAll(filepath.Join(home, "runs")))
	testenv.WriteFiles(t, s.Dir, map[string]string{"upload/main.mjs": ""})
	s.Expect(0, laptop.Counts{"Artifacts:": 0}, "run")
	expect.Text(t, ui.Get("/runs/1"), "build", "!notes.txt")
	expect.Text(t, ui.Get("/runs/1/artifacts/2"), "no such artifact")
}

func TestTheLocalPagesFollowARunInProgressInABrowser(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	b := browser.New(t)
	s, open := gatedSite(t)
	testenv.WriteFiles(t, s.Dir, uploadingAction(t))
	testenv.WriteFiles(t, s.Dir, map[string]string{".github/workflows/upload.yml": uploadingWorkflow})
	s.Run("sh", "-c", "git init -q -b topic && git add . && git commit -qm 'Add the model'")

	b.Open(s.OpenUI().Link)
	b.Shows("#runs", "No runs yet")
	run, _ := startUntil(t, s.Command("run", "--repository", "acme/models"), "] @before")
	for _, text := range []string{"acme/models #1", "topic", "Add the model"} {
		b.Shows("#runs", text)
	}
	b.Inspect("local-runs")

	b.Follow("#run-1")
	b.Shows("#status", "running")
	b.Shows("#artifacts", "notes.txt")
	b.Inspect("local-run")

	b.Follow(`[id="node-ci.yml/gated"]`)
	b.Shows("#log", "@before")
	open()
	b.Until(`[...document.querySelectorAll("#log p")].some((line) => line.textContent === "@after")`)
	b.Shows("#status", "passed")
	b.Inspect("local-job")
	run.finish(t)
}

func TestArtifactsCachesAndWorkflowsOfAServerFromTheCommandLine(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	c.Runner("one", "--labels", "x")
	r := c.Add("acme/models", uploadingWorkflow, uploadingAction(t))
	c.Succeeds(r.Dispatch())

	// BATON_SERVER alone does not turn these commands to the server.
	expect.Queries(t, c.Do("artifacts", "list", "--repository", "acme/models", "--format", "json"), map[string]string{
		"join(artifacts.*.name)": "",
	})
	expect.Queries(t, c.Do("artifacts", "list", "--repo", "acme/models", "--format", "json"), map[string]string{
		"join(artifacts.*.name)": "notes.txt,wheel",
		"join(artifacts.*.run)":  "1,1",
		"artifacts[0].size":      "5",
	})
	dir := t.TempDir()
	c.Do("artifacts", "download", "--repo", "acme/models", "--run", "1", "-D", dir)
	expectUploadedFiles(t, dir)
	c.Fails(1, "exists", "artifacts", "download", "wheel", "--repo", "acme/models", "-D", dir)
	c.Fails(1, "did you mean 'wheel'", "artifacts", "download", "whel", "--repo", "acme/models")
	c.Fails(1, "acme/other", "artifacts", "list", "--repo", "acme/other")

	expect.Queries(t, c.Do("cache", "list", "--server", "--all-repositories", "--format", "json"), map[string]string{
		"join(caches.*.key)":   "deps",
		"caches[0].repository": "acme/models",
		"caches[0].size":       "3",
	})
	c.Fails(2, "prunes its caches by itself", "cache", "prune", "--repo", "acme/models")
	c.Do("cache", "delete", "deps", "deps", "--repo", "acme/models")
	c.Fails(1, "has no cache entry 'deps'", "cache", "delete", "deps", "--repo", "acme/models")

	c.Do("workflow", "disable", "acme/models", "ci.yml")
	expect.Queries(t, c.Do("workflow", "list", "acme/models", "--format", "json"), map[string]string{
		"join(workflows.*.state)": "disabled_manually",
	})
	c.Fails(1, "disabled", "dispatch", "acme/models", "ci.yml")
	c.Do("workflow", "enable", "acme/models", ".github/workflows/ci.yml")
	c.Succeeds(r.Dispatch())
	c.Fails(1, "has no workflow", "workflow", "enable", "acme/models", "cd.yml")
	expect.Text(t, c.Do("logs", "2", "--try", "1"), "[build] ")
}
