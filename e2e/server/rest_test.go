//go:build unix

package server_test

import (
	"archive/zip"
	"baton/internal/testenv"
	"baton/internal/testenv/clients"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/sample"
	"io/fs"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

func unzipped(t *testing.T, content, name string) string {
	t.Helper()
	archive, err := zip.NewReader(strings.NewReader(content), int64(len(content)))
	expect.NoError(t, err)
	file, err := fs.ReadFile(archive, name)
	expect.NoError(t, err)
	return string(file)
}

func TestRunsJobsAndLogsHaveGitHubsShapesAndPages(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	c.Runner("one")
	r := c.Add("acme/models", "name: CI\n"+sample.OneJob("echo begun\n"+sample.AwaitFile("end")), nil)
	const inputs = `{"ref": "refs/heads/main", "inputs": {"n": 1}}`
	dispatched := c.Request(http.MethodPost, r.Actions()+"/workflows/1/dispatches", inputs)
	expect.Equal(t, http.StatusNoContent, dispatched.Status)
	for range 4 {
		r.Dispatch()
	}
	c.Logged(1, "begun")
	get := func(path string) string { return c.Get(r.Actions() + path).Body }
	expect.Queries(t, get("/workflows"), map[string]string{
		"total_count":        "1",
		"workflows[0].name":  "CI",
		"workflows[0].state": "active",
		"workflows[0].path":  cluster.Workflow,
	})
	expect.Queries(t, get("/runs/1"), map[string]string{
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
	expect.Queries(t, get("/jobs/1"), map[string]string{
		"status":          "in_progress",
		"runner_name":     "one",
		"steps[0].status": "in_progress",
		"labels[0]":       "x",
	})
	expect.Queries(t, get("/runners"), map[string]string{
		"runners[0].status":                       "online",
		"runners[0].busy":                         "true",
		"contains(runners[0].labels.*.name, 'x')": "true",
	})
	stampedLastLine := regexp.MustCompile(`\n\d{4}-\d\d-\d\dT[\d:.]+Z begun\n$`)
	if log := c.Download(r.Actions() + "/jobs/1/logs"); !stampedLastLine.MatchString(log) {
		t.Errorf("the log of the running job is:\n%s", log)
	}

	var pages []string
	next := r.Actions() + "/workflows/ci.yml/runs?status=queued&per_page=3"
	for {
		answer := c.Get(next)
		pages = append(pages, expect.Query(t, answer.Body, "format('{0} of {1}', join(workflow_runs.*.run_number), total_count)"))
		link := regexp.MustCompile(`<([^>]+)>; rel="next"`).FindStringSubmatch(answer.Header.Get("Link"))
		if link == nil {
			break
		}
		next = link[1]
	}
	expect.Equal(t, []string{"5,4,3 of 4", "2 of 4"}, pages)

	day := c.View(1).Created.Format(time.DateOnly)
	for filter, want := range map[string]string{
		"created=<" + day:       "0",
		"created=>=" + day:      "5",
		"created=2000-01-01..*": "5",
		"branch=dev":            "0",
		"actor=ADMIN&event=workflow_dispatch&branch=main": "5",
	} {
		expect.Queries(t, get("/runs?"+filter), map[string]string{"total_count": want})
	}

	c.Touch("end")
	c.Succeeds(5)
	expect.Text(t, unzipped(t, c.Download(r.Actions()+"/runs/1/logs"), "0_a.txt"), "Z begun\n")
	expect.Equal(t, http.StatusNoContent, c.Request(http.MethodDelete, r.Actions()+"/runs/1", "").Status)
	expect.Equal(t, 4, strings.Count(c.Do("runs", "list", r.FullName, "--status", "success"), "acme/models"))
}

func TestArtifactsAndCachesPassBetweenRunnersAndAttempts(t *testing.T) {
	testenv.Slow(t)
	const workflow = `
on: workflow_dispatch
jobs:
  produce:
    runs-on: one
    steps:
      - run: echo "attempt $GITHUB_RUN_ATTEMPT" > file
      - uses: $/js
        with:
          script: |
            await artifact.uploadArtifact('wheel', ['file'], '.')
            await cache.saveCache(['file'], 'deps')
  consume:
    needs: produce
    runs-on: two
    steps:
      - uses: $/js
        with:
          script: |
            await artifact.downloadArtifact((await artifact.getArtifact('wheel')).artifact.id, {path: 'got'})
            await cache.restoreCache(['file'], 'deps')
      - run: echo "@ $(cat got/file), cached in $(cat file)"`
	c := cluster.Parallel(t)
	c.Runner("one", "--labels", "one")
	c.Runner("two", "--labels", "two")
	r := clients.Add(t, c, "acme/models", workflow)
	c.Succeeds(r.Dispatch())
	c.Do("runs", "rerun", "1")
	expect.Text(t, c.LogOf(c.Succeeds(1).Jobs[1], 0), "\n@ attempt 2, cached in attempt 1\n")

	listed := c.Get(r.Actions() + "/runs/1/artifacts").Body
	expect.Queries(t, listed, map[string]string{
		"total_count":                  "1",
		"artifacts[0].name":            "wheel",
		"artifacts[0].workflow_run.id": "1",
	})
	id := expect.Query(t, listed, "artifacts[0].id")
	link := r.RunPath(1) + "/artifacts/" + id
	expect.Text(t, c.Get(r.RunPath(1)).Body, link)
	expect.Text(t, c.As("").Get(link).Header.Get("Location"), "/login")
	header := c.As("").Get(c.Request(http.MethodGet, link, "").Header.Get("Location")).Header
	expect.Text(t, header.Get("Content-Disposition")+header.Get("Content-Security-Policy"), "attachment", "sandbox")
	url := expect.Query(t, listed, "artifacts[0].archive_download_url")
	expect.Equal(t, "attempt 2\n", unzipped(t, c.Download(url), "file"))
	expect.Queries(t, c.Get(r.Actions()+"/caches?ref=main").Body, map[string]string{
		"total_count":           "1",
		"actions_caches[0].key": "deps",
	})

	if c.PostgresURL == "" { // 'baton backup' is for SQLite only.
		restored := restoredCopy(t, c, "--with-key")
		expect.Equal(t, "attempt 2\n", unzipped(t, restored.Download(strings.TrimPrefix(url, c.URL)), "file"))
	}

	deleted := c.Request(http.MethodDelete, r.Actions()+"/caches?key=deps", "")
	expect.Queries(t, deleted.Body, map[string]string{"total_count": "1"})
	expect.Equal(t, http.StatusNoContent, c.Request(http.MethodDelete, strings.TrimSuffix(url, "/zip"), "").Status)
	for _, folder := range []string{"artifacts", "caches"} {
		left, _ := filepath.Glob(filepath.Join(c.Data, "blobs", folder, "*"))
		expect.Equal(t, 0, len(left))
	}
}
