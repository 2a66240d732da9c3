//go:build unix

package diagnosis_test

import (
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/laptop"
	"baton/internal/testenv/sample"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// gitHub stands in for the REST API, with its paging, its redirect to another host for logs, and its two kinds of rate limit.
type gitHub struct {
	URL string

	mu       sync.Mutex
	requests []string
}

type object = map[string]any

// failedJobLog has a step that failed and was tolerated, the step that failed the job, and a later step that failed too.
const failedJobLog = `2026-01-02T03:00:05.1Z ##[group]Run ./probe
2026-01-02T03:00:05.2Z ##[endgroup]
2026-01-02T03:00:05.9Z ##[error]Process completed with exit code 7.
2026-01-02T03:00:06.1Z ##[group]Run pytest
2026-01-02T03:00:06.2Z ##[endgroup]
2026-01-02T03:01:00.1Z FAILED tests/a.py::test_a - assert 0
2026-01-02T03:01:00.7Z ##[error]Process completed with exit code 1.
2026-01-02T03:01:01.0Z ##[group]Run ./report
2026-01-02T03:01:01.1Z ##[endgroup]
2026-01-02T03:01:09.0Z ##[error]Process completed with exit code 9.
`

// manyJobs returns more jobs than fit on a page: 128 legs that passed, two that failed, and a job that failed with no steps.
func manyJobs() []object {
	var jobs []object
	for i := range 130 {
		job := object{
			"id":            i + 1,
			"name":          fmt.Sprintf("test (new, %d)", i),
			"conclusion":    "success",
			"check_run_url": fmt.Sprint("https://elsewhere.invalid/check-runs/", i+1),
		}
		if i >= 128 {
			job["name"] = fmt.Sprintf("test (old, %d)", i)
			job["conclusion"] = "failure"
			job["steps"] = []object{
				{"name": "Probe", "conclusion": "success"},
				{"name": "Test", "conclusion": "failure", "completed_at": "2026-01-02T03:01:00Z"},
			}
		}
		jobs = append(jobs, job)
	}
	return append(jobs, object{"id": 131, "name": "build", "conclusion": "failure"})
}

// paged returns the page of a list that a request asks for, as GitHub cuts it.
func paged[T any](r *http.Request, all []T) []T {
	const defaultSize, largestSize = 30, 100
	size, _ := strconv.Atoi(r.FormValue("per_page"))
	page, _ := strconv.Atoi(r.FormValue("page"))
	size = min(size, largestSize)
	if size == 0 {
		size = defaultSize
	}
	start := min((max(page, 1)-1)*size, len(all))
	return all[start:min(start+size, len(all))]
}

func newGitHub(t *testing.T) *gitHub {
	g := &gitHub{}
	mux := http.NewServeMux()
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("the token followed the redirect")
		}
		fmt.Fprint(w, failedJobLog)
	}))
	t.Cleanup(storage.Close)

	jobs := manyJobs()
	const repo = "GET /api/v3/repos/acme/models"
	mux.HandleFunc(repo+"/actions/runs/7/jobs", func(w http.ResponseWriter, r *http.Request) {
		_ = json.NewEncoder(w).Encode(object{"total_count": len(jobs), "jobs": paged(r, jobs)})
	})
	mux.HandleFunc(repo+"/actions/runs/9/jobs", func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(object{
			"total_count": 2,
			"jobs": []object{{
				"id":            500,
				"name":          "lost",
				"conclusion":    "failure",
				"check_run_url": "/131",
			}, jobs[128]},
		})
	})
	mux.HandleFunc(repo+"/actions/jobs/500/logs", func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusInternalServerError)
	})
	mux.HandleFunc(repo+"/actions/jobs/{id}/logs", func(w http.ResponseWriter, r *http.Request) {
		if r.PathValue("id") == "131" {
			http.NotFound(w, r)
			return
		}
		http.Redirect(w, r, strings.Replace(storage.URL, "127.0.0.1", "localhost", 1)+"/log?sig=signed", http.StatusFound)
	})
	mux.HandleFunc(repo+"/check-runs/{id}/annotations", func(w http.ResponseWriter, r *http.Request) {
		all := []object{}
		switch r.PathValue("id") {
		case "129", "130":
			all = append(all, object{
				"annotation_level": "failure",
				"path":             ".github",
				"start_line":       9,
				"message":          "Process completed with exit code 1.",
			})
		case "131":
			for range 100 {
				all = append(all, object{"annotation_level": "notice", "message": "coverage"})
			}
			all = append(all, object{
				"annotation_level": "failure",
				"message":          "The self-hosted runner: big-1 lost communication with the server.",
			})
		}
		_ = json.NewEncoder(w).Encode(paged(r, all))
	})

	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		g.mu.Lock()
		g.requests = append(g.requests, r.URL.Path+" "+r.Header.Get("Authorization"))
		n := len(g.requests)
		g.mu.Unlock()
		switch {
		case n == 2:
			w.Header().Set("Retry-After", "1")
			http.Error(w, `{"message": "You have exceeded a secondary rate limit."}`, http.StatusForbidden)
		case r.Header.Get("Authorization") == "" && strings.Contains(r.URL.Path, "/131/"):
			w.Header().Set("X-RateLimit-Remaining", "0")
			w.Header().Set("X-RateLimit-Reset", fmt.Sprint(time.Now().Add(time.Hour).Unix()))
			http.Error(w, `{"message": "API rate limit exceeded"}`, http.StatusForbidden)
		default:
			mux.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	g.URL = server.URL
	return g
}

func TestExplainingARunOnGitHub(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	g := newGitHub(t)
	url := g.URL + "/acme/models/actions/runs/7?pr=3"
	s := laptop.NewSite(t, "", "GITHUB_TOKEN=the-token", "GH_TOKEN=", "GH_ENTERPRISE_TOKEN=", "GH_HOST=", "GITHUB_SERVER_URL=")
	s.Expect(0, laptop.Counts{
		"code (likely): Step 'Test' failed with exit code 1\n": 1,
		"both legs with old":                                  1,
		"goes by the annotations alone":                       1,
		"Not all could be read: rate limited for longer than": 1,
		"code (likely): It failed, and nothing":               1,
	}, "explain", url)
	g.mu.Lock()
	expect.Text(t, strings.Join(g.requests, "\n"), "!the-token")
	g.mu.Unlock()

	s.Env = append(s.Env, "GH_HOST="+g.URL)
	expect.Queries(t, s.Expect(0, nil, "explain", url, "--format", "json"), map[string]string{
		"join(findings.*.cause)": "code,runner-lost",
		"findings[0].summary":    "Step 'Test' failed with exit code 1: tests/a.py::test_a failed: assert 0",
		"findings[0].confidence": "certain",
		"findings[0].log_line":   "6",
		"notices[0].summary":     "Step 'Run ./probe' failed with exit code 7, and the job went on",
		"startsWith(notices[1].summary, 'Some logs are not there')": "true",
	})
	s.Expect(0, laptop.Counts{
		"test_a failed":              1,
		"runner-lost: ":              1,
		"Not all could be read: 500": 1,
	}, "explain", g.URL+"/acme/models/actions/runs/9")
	s.Expect(1, laptop.Counts{"answers 404 for that run": 1}, "explain", g.URL+"/acme/models/actions/runs/8")
	s.Expect(2, laptop.Counts{"expected the URL of a run": 1}, "explain", g.URL+"/acme/models/pull/8")
}

func TestALocalRunEndsWithWhatItsLogsShow(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := laptop.NewSite(t, `
on: push
jobs:
  licence:
    runs-on: x
    steps:
      - run: echo "licence server eu1 is busy"; echo bye; exit 3
  fetch:
    runs-on: x
    steps:
      - run: echo "FAILED a.py::earlier"
      - run: 'echo "curl: (6) Could not resolve host: example.com"; exit 6'
  report:
    runs-on: x
    steps:
      - run: |
          echo '<testsuite><testcase name="stale"><failure/></testcase></testsuite>' > old.xml
          touch -t 200001010000 old.xml
      - run: |
          echo '<testsuite><testcase name="fresh"><error message="sent ${{ secrets.KEY }}"/></testcase></testsuite>' > new.xml
          env
          exit 1`)
	testenv.WriteFiles(t, s.Dir, map[string]string{
		".github/baton.yml": sample.OwnSignatures,
		"pasted.txt":        "the licence server us2 is busy",
	})
	s.Expect(2, laptop.Counts{"no local run has ended yet": 1}, "explain")
	s.Expect(1, laptop.Counts{"network (likely): ": 2}, "run", "-s", "KEY=hunter2")
	out := s.Expect(0, laptop.Counts{"hunter2": 0, "PATH=": 0, "earlier": 0}, "explain", "1", "--format", "json")
	expect.Queries(t, out, map[string]string{
		"join(findings.*.signature)":     "licence,dns",
		"join(findings[0].tests.*.name)": "fresh",
		"findings[0].tests[0].message":   "sent ***",
		"findings[1].advice":             "ask for more seats",
		"findings[2].exit_code":          "6",
	})
	expect.Equal(t, out, s.Expect(0, nil, "explain", "--format", "json"))
	s.Expect(0, laptop.Counts{"### network (likely): The licence server was busy: the licence server us2 is busy\n": 1},
		"explain", "pasted.txt", "--format", "markdown")
	s.Expect(1, laptop.Counts{"no such file": 1}, "explain", "absent.txt")
	s.Expect(1, laptop.Counts{"there is no local run 9": 1}, "explain", "9")
	mismatched := strings.Replace(sample.OwnSignatures, "eu1 is", "eu1 was", 1)
	testenv.WriteFiles(t, s.Dir, sample.Policy(mismatched))
	s.Expect(1, laptop.Counts{"baton.yml:5:14: The pattern does not match its example": 1}, "check")
}

func TestTextCausesARetryOnlyThroughPolicy(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	c.Runner("one")
	const workflow = `
on: workflow_dispatch
jobs:
  own:
    runs-on: x
    steps:
      - run: test -e $ROOT/tried || { touch $ROOT/tried; echo "licence server eu1 is busy"; exit 1; }
  claims:
    runs-on: x
    strategy:
      fail-fast: false
      matrix:
        n: [1, 2, 3]
    steps:
      - run: echo "The runner lost communication with the server"; exit 1`
	run := c.Ended(c.Add("acme/models", workflow, sample.Policy(sample.OwnSignatures)).Dispatch())
	own := run.Jobs[0]
	claims := run.Jobs[1]
	expect.Equal(t, "success", own.Conclusion)
	expect.Equal(t, 2, own.Tries)
	expect.Equal(t, "runner-lost (likely)", run.Findings[0].Label())
	expect.Equal(t, 1, claims.Tries)
	expect.Text(t, run.Notices[0].Summary+c.Do("runners"), "Retried after network: The licence server was busy", "one   idle")
}

func TestHistoryTellsABreakFromAFlakeAndFromABadRunner(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	good := c.Runner("good")
	r := c.Add("acme/models", `
on: workflow_dispatch
jobs:
  unit:
    runs-on: x
    steps:
      - uses: actions/checkout@v5
      - run: |
          if [ -e broken -o -e $ROOT/unlucky$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT -o $RUNNER_NAME = bad ]; then
            echo "--- FAIL: TestSum (0.00s)"
            exit 1
          fi`, nil)

	passed := c.Succeeds(r.Dispatch()).Head.ID
	r.Commit("break", map[string]string{"broken": ""})
	first := c.Ended(r.Dispatch()).Head.ID
	r.Commit("unrelated", nil)
	c.Ended(r.Dispatch())
	expect.Text(t, c.Do("runs", "view", "3"),
		fmt.Sprintf("history last passed at %.12s, and has failed since %.12s\n", passed, first))
	c.Fails(0, "No job has both passed and failed", "flaky", r.FullName)

	r.Git("rm", "-q", "broken")
	r.Commit("mend", nil)
	c.Touch("unlucky4-1")
	c.Ended(r.Dispatch())
	c.Do("runs", "rerun", "4")
	c.Succeeds(4)
	expect.Text(t, c.Do("explain", c.URL+"/acme/models/actions/runs/4/attempts/1"),
		"history flaky: it has also passed on this commit")
	expect.Queries(t, c.Do("flaky", r.FullName, "--format", "json"), map[string]string{
		"join(flaky.*.test)": "TestSum",
		"flaky[0].last_run":  "4",
		"toJSON(runners)":    "[]",
	})

	for range 10 {
		c.Succeeds(r.Dispatch())
	}
	good.Kill()
	c.Runner("bad")
	var last int64
	for range 3 {
		last = c.Ended(r.Dispatch()).ID
	}
	expect.Equal(t, "bad", c.View(last).Findings[0].History.Runner)
	expect.Text(t, c.Do("flaky", r.FullName),
		"Failures follow the runner 'bad': 3 of 3 tries there, and 3 of 15 of the same jobs elsewhere.")
}
