//go:build unix

package main

import (
	"archive/zip"
	"baton/internal/testenv/cluster"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

func download(c *cluster.Cluster, path string) string {
	return c.As("").Request(http.MethodGet, c.Request(http.MethodGet, path, "").Header.Get("Location"), "").Body
}

func unzipped(t *testing.T, content, name string) string {
	t.Helper()
	archive, err := zip.NewReader(strings.NewReader(content), int64(len(content)))
	var file []byte
	if err == nil {
		file, err = fs.ReadFile(archive, name)
	}
	if err != nil {
		t.Fatal(err)
	}
	return string(file)
}

func TestRunsJobsAndLogsHaveGitHubsShapesAndPages(t *testing.T) {
	c := newCluster(t)
	c.Runner("one")
	r := c.Add("acme/models", "name: CI\n"+oneJob("echo begun\n"+awaitFile("end")), nil)
	expectEqual(t, http.StatusNoContent, c.Request(http.MethodPost, r.Actions()+"/workflows/1/dispatches", `{"ref": "refs/heads/main", "inputs": {"n": 1}}`).Status)
	for range 4 {
		r.Dispatch()
	}
	c.Logged(1, "begun")
	get := func(path string) string { return c.Request(http.MethodGet, r.Actions()+path, "").Body }
	expectQueries(t, get("/workflows"), map[string]string{
		"total_count":        "1",
		"workflows[0].name":  "CI",
		"workflows[0].state": "active",
		"workflows[0].path":  cluster.Workflow,
	})
	expectQueries(t, get("/runs/1"), map[string]string{
		"status":               "in_progress",
		"toJSON(conclusion)":   "null",
		"head_sha":             r.Git("rev-parse", "HEAD"),
		"head_branch":          "main",
		"event":                "workflow_dispatch",
		"run_attempt":          "1",
		"actor.login":          "admin",
		"head_commit.message":  "first",
		"jobs_url":             c.URL + r.Actions() + "/runs/1/jobs",
		"repository.full_name": r.FullName,
	})
	expectQueries(t, get("/jobs/1"), map[string]string{
		"status":          "in_progress",
		"runner_name":     "one",
		"steps[0].status": "in_progress",
		"labels[0]":       "x",
	})
	expectQueries(t, get("/runners"), map[string]string{
		"runners[0].status":                       "online",
		"runners[0].busy":                         "true",
		"contains(runners[0].labels.*.name, 'x')": "true",
	})
	if log := download(c, r.Actions()+"/jobs/1/logs"); !regexp.MustCompile(`\n\d{4}-\d\d-\d\dT[\d:.]+Z begun\n$`).MatchString(log) {
		t.Errorf("the log of the running job is:\n%s", log)
	}

	var ids []string
	for next := []string{"", r.Actions() + "/workflows/ci.yml/runs?status=queued&per_page=3"}; next != nil; {
		answer := c.Request(http.MethodGet, next[1], "")
		page, _ := evalJSON(answer.Body, "format('{0} of {1}', join(workflow_runs.*.run_number), total_count)")
		ids = append(ids, page)
		next = regexp.MustCompile(`<([^>]+)>; rel="next"`).FindStringSubmatch(answer.Header.Get("Link"))
	}
	expectEqual(t, []string{"5,4,3 of 4", "2 of 4"}, ids)
	day := c.View(1).Created.Format(time.DateOnly)
	for filter, want := range map[string]string{
		"created=<" + day:       "0",
		"created=>=" + day:      "5",
		"created=2000-01-01..*": "5",
		"branch=dev":            "0",
		"actor=ADMIN&event=workflow_dispatch&branch=main": "5",
	} {
		expectQueries(t, get("/runs?"+filter), map[string]string{"total_count": want})
	}

	c.Touch("end")
	c.Succeeds(5)
	expectText(t, unzipped(t, download(c, r.Actions()+"/runs/1/logs"), "0_a.txt"), "Z begun\n")
	expectEqual(t, http.StatusNoContent, c.Request(http.MethodDelete, r.Actions()+"/runs/1", "").Status)
	expectEqual(t, 4, strings.Count(c.Do("runs", "list", r.FullName, "--status", "success"), "acme/models"))
}

func TestArtifactsAndCachesPassBetweenRunnersAndAttempts(t *testing.T) {
	s := clientSite(t, `
on: workflow_dispatch
jobs:
  produce:
    runs-on: one
    steps:
      - run: echo "attempt $GITHUB_RUN_ATTEMPT" > file
      - uses: $/js
        with: {script: "await artifact.uploadArtifact('wheel', ['file'], '.'); await cache.saveCache(['file'], 'deps')"}
  consume:
    needs: produce
    runs-on: two
    steps:
      - uses: $/js
        with: {script: "await artifact.downloadArtifact((await artifact.getArtifact('wheel')).artifact.id, {path: 'got'}); await cache.restoreCache(['file'], 'deps')"}
      - run: echo "@ $(cat got/file), cached in $(cat file)"`)
	c := newCluster(t)
	c.Runner("one", "--labels", "one")
	c.Runner("two", "--labels", "two")
	r := c.Add("acme/models", readFile(t, s.dir, cluster.Workflow), map[string]string{
		"js/action.yml": readFile(t, s.dir, "js/action.yml"),
		"js/main.mjs":   readFile(t, s.dir, "js/main.mjs"),
	})
	if err := os.Rename(filepath.Join(s.dir, "node_modules"), filepath.Join(r.Dir, "node_modules")); err != nil {
		t.Fatal(err)
	}
	r.Commit("clients", nil)
	c.Succeeds(r.Dispatch())
	c.Do("runs", "rerun", "1")
	expectText(t, c.LogOf(c.Succeeds(1).Jobs[1], 0), "\n@ attempt 2, cached in attempt 1\n")

	listed := c.Request(http.MethodGet, r.Actions()+"/runs/1/artifacts", "").Body
	expectQueries(t, listed, map[string]string{
		"total_count":                  "1",
		"artifacts[0].name":            "wheel",
		"artifacts[0].workflow_run.id": "1",
	})
	id, _ := evalJSON(listed, "artifacts[0].id")
	link := runPath(r, 1) + "/artifacts/" + id
	expectText(t, c.Request(http.MethodGet, runPath(r, 1), "").Body, link)
	expectText(t, c.As("").Request(http.MethodGet, link, "").Header.Get("Location"), "/login")
	header := c.As("").Request(http.MethodGet, c.Request(http.MethodGet, link, "").Header.Get("Location"), "").Header
	expectText(t, header.Get("Content-Disposition")+header.Get("Content-Security-Policy"), "attachment", "sandbox")
	url, _ := evalJSON(listed, "artifacts[0].archive_download_url")
	expectEqual(t, "attempt 2\n", unzipped(t, download(c, url), "file"))
	expectQueries(t, c.Request(http.MethodGet, r.Actions()+"/caches?ref=main", "").Body, map[string]string{
		"total_count":           "1",
		"actions_caches[0].key": "deps",
	})

	restored := restoredCopy(t, c, "--with-key")
	expectEqual(t, "attempt 2\n", unzipped(t, download(restored, strings.TrimPrefix(url, c.URL)), "file"))

	expectQueries(t, c.Request(http.MethodDelete, r.Actions()+"/caches?key=deps", "").Body, map[string]string{"total_count": "1"})
	expectEqual(t, http.StatusNoContent, c.Request(http.MethodDelete, strings.TrimSuffix(url, "/zip"), "").Status)
	left, _ := filepath.Glob(filepath.Join(c.Data, "blobs", "[ac]*", "*"))
	expectEqual(t, 0, len(left))
}

// restoredCopy backs a running server up, and serves the backup.
func restoredCopy(t *testing.T, c *cluster.Cluster, flags ...string) *cluster.Cluster {
	t.Helper()
	restored := cluster.Prepare(t, "baton")
	file := filepath.Join(restored.Root, "backup.tar.gz")
	c.Do(append([]string{"backup", file, "--data", c.Data}, flags...)...)
	restored.Do("restore", file, "--data", restored.Data)
	restored.Token = c.Token
	if flags == nil {
		restored.Fails(1, "start with --forget-secrets", "serve", "--data", restored.Data)
		if err := os.Link(filepath.Join(c.Data, "secret-key"), filepath.Join(restored.Data, "secret-key")); err != nil {
			t.Fatal(err)
		}
	}
	restored.Serve()
	return restored
}

func TestABackupOfARunningServerRestoresWhole(t *testing.T) {
	c := newCluster(t)
	c.Runner("one")
	r := c.Add("acme/models", `
on: {workflow_dispatch: {inputs: {n: {}}}}
jobs: {a: {runs-on: '${{ inputs.n }}', steps: [uses: actions/checkout@v5, run: 'seq 100000; test "$(cat file)" = "${{ secrets.KEY }}"']}}`, map[string]string{"file": "hunter2"})
	c.Feed("hunter2", "secret", "set", "acme", "KEY")
	done := c.Succeeds(r.Dispatch("n=x"))
	queued := r.Dispatch("n=later")
	restored := restoredCopy(t, c)
	if err := os.RemoveAll(r.Dir); err != nil {
		t.Fatal(err)
	}
	expectEqual(t, c.Do("runs", "view", "1", "--format", "json"), restored.Do("runs", "view", "1", "--format", "json"))
	expectEqual(t, c.LogOf(done.Jobs[0], 0), restored.LogOf(done.Jobs[0], 0))
	restored.Start("later", []string{"BATON_TOKEN=" + c.RunnerToken()}, "runner", "--labels", "later")
	restored.Succeeds(queued)

	c.Fails(1, "is not empty", "restore", filepath.Join(restored.Root, "backup.tar.gz"), "--data", c.Data)
	whole := restored.Read("backup.tar.gz")
	if err := os.WriteFile(filepath.Join(c.Root, "cut.tar.gz"), []byte(whole[:len(whole)-10]), 0o600); err != nil {
		t.Fatal(err)
	}
	c.Fails(1, "may be damaged", "restore", "cut.tar.gz", "--data", "new")
	left, _ := os.ReadDir(filepath.Join(c.Root, "new"))
	expectEqual(t, 0, len(left))
}

func TestOldRunsGoWithTheirLogsAndNewerDataIsRefused(t *testing.T) {
	c := newCluster(t)
	c.Runner("one")
	r := c.Add("acme/models", oneJob("seq 10000"), nil)
	c.Succeeds(r.Dispatch())
	c.Succeeds(r.Dispatch())
	logs := func() int {
		found, _ := filepath.Glob(filepath.Join(c.Data, "blobs", "logs", "*"))
		return len(found)
	}
	c.Until("both logs are blobs", func() bool { return logs() == 2 })
	c.Fails(1, "another server is using", "serve", "--data", c.Data)
	c.Server.Signal(syscall.SIGTERM)
	c.Server.Exit()
	editDatabase(t, c, `UPDATE runs SET updated_at = $1 WHERE id = 1`, time.Now().AddDate(0, 0, -91).UnixMilli())
	c.Serve()
	c.Until("the old run is gone", func() bool { return logs() == 1 })
	expectEqual(t, "1 2", fmt.Sprint(len(r.Runs()), r.Runs()[0].ID))
	c.Server.Kill()
	editDatabase(t, c, `INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, 1)`)
	c.Fails(1, "it is in format 999, from a newer Baton", "serve", "--data", c.Data)
}
