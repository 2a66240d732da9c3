//go:build unix

package diagnosis_test

import (
	"baton/internal/testenv"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/laptop"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// pastRun is a run on the stand-in for GitHub. A higher id is a later run.
type pastRun struct {
	id         int
	branch     string
	fork       bool
	conclusion string
	jobs       []pastJob
}

type pastJob struct {
	name       string
	attempt    int
	conclusion string
	// log is empty if it has expired.
	log string
}

func (r pastRun) created() time.Time { return time.Date(2026, 1, r.id, 0, 0, 0, 0, time.UTC) }

func (r pastRun) describe() map[string]any {
	head := 1
	if r.fork {
		head = 2
	}
	return map[string]any{
		"id":              r.id,
		"workflow_id":     5,
		"head_branch":     r.branch,
		"conclusion":      r.conclusion,
		"created_at":      r.created(),
		"repository":      map[string]int{"id": 1},
		"head_repository": map[string]int{"id": head},
	}
}

// pastRuns stands in for the routes of GitHub's REST API by which a last pass is found.
type pastRuns struct {
	url      string
	mu       sync.Mutex
	requests []string
	// limited makes lists of runs meet the rate limit.
	limited bool
}

func newPastRuns(t *testing.T, runs ...pastRun) *pastRuns {
	g := &pastRuns{}
	runOf := func(id int) pastRun { return runs[slices.IndexFunc(runs, func(r pastRun) bool { return r.id == id })] }
	mux := http.NewServeMux()
	answer := func(route string, value func(id int, r *http.Request) any) {
		mux.HandleFunc("GET /api/v3/repos/acme/models"+route, func(w http.ResponseWriter, r *http.Request) {
			id, _ := strconv.Atoi(r.PathValue("id"))
			_ = json.NewEncoder(w).Encode(value(id, r))
		})
	}
	answer("", func(int, *http.Request) any { return map[string]string{"default_branch": "main"} })
	answer("/check-runs/{id}/annotations", func(int, *http.Request) any { return []string{} })
	answer("/actions/runs/{id}", func(id int, _ *http.Request) any { return runOf(id).describe() })
	answer("/actions/runs/{id}/jobs", func(id int, r *http.Request) any {
		all := runOf(id).jobs
		var jobs []map[string]any
		for i, j := range all {
			if j.attempt == all[len(all)-1].attempt || r.FormValue("filter") == "all" {
				jobs = append(jobs, map[string]any{
					"id":          100*id + i,
					"name":        j.name,
					"run_attempt": j.attempt,
					"conclusion":  j.conclusion,
				})
			}
		}
		return map[string]any{"jobs": paged(r, jobs)}
	})
	answer("/actions/workflows/5/runs", func(_ int, r *http.Request) any {
		until, err := time.Parse("<="+time.RFC3339, r.FormValue("created"))
		if err != nil {
			t.Error(err)
		}
		var found []map[string]any
		for _, run := range slices.Backward(runs) {
			if run.branch == r.FormValue("branch") && run.conclusion == r.FormValue("status") && !run.created().After(until) {
				found = append(found, run.describe())
			}
		}
		return map[string]any{"workflow_runs": paged(r, found)}
	})
	mux.HandleFunc("GET /api/v3/repos/acme/models/actions/jobs/{id}/logs", func(w http.ResponseWriter, r *http.Request) {
		id, _ := strconv.Atoi(r.PathValue("id"))
		log := runOf(id / 100).jobs[id%100].log
		if log == "" {
			w.WriteHeader(http.StatusGone)
		}
		_, _ = io.WriteString(w, log)
	})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.requests = append(g.requests, strings.TrimPrefix(r.URL.Path, "/api/v3/repos/acme/models"))
		if g.limited && strings.Contains(r.URL.Path, "/workflows/") {
			w.Header().Set("Retry-After", "120")
			http.Error(w, `{"message": "You have exceeded a secondary rate limit."}`, http.StatusForbidden)
			return
		}
		mux.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	g.url = server.URL
	return g
}

func TestARunOnGitHubIsComparedWithItsLastPass(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	passed := func(name, numpy string) pastJob {
		return pastJob{name: name, attempt: 1, conclusion: "success", log: passedLog(numpy)}
	}
	failed := func(name, test string, attempt int) pastJob {
		return pastJob{name: name, attempt: attempt, conclusion: "failure", log: failedLog("9.0", test)}
	}
	skippedLint := pastJob{name: "lint", attempt: 1, conclusion: "skipped"}
	expiredUnit := pastJob{name: "unit", attempt: 1, conclusion: "success"}
	bothFailed := []pastJob{failed("unit", "test_a", 1), failed("lint", "test_b", 1)}
	failedOnRerun := []pastJob{passed("unit", "7.0"), failed("unit", "test_a", 2)}
	g := newPastRuns(t,
		pastRun{id: 1, branch: "main", conclusion: "success", jobs: []pastJob{passed("unit", "1.0"), passed("lint", "1.1")}},
		pastRun{id: 2, branch: "main", conclusion: "success", jobs: []pastJob{passed("unit", "2.0"), skippedLint}},
		pastRun{
			id: 3, branch: "main", conclusion: "success", fork: true,
			jobs: []pastJob{passed("unit", "3.0"), passed("lint", "3.1")},
		},
		pastRun{id: 4, branch: "main", conclusion: "failure", jobs: bothFailed},
		pastRun{id: 5, branch: "a&b", conclusion: "success", jobs: []pastJob{passed("unit", "5.0")}},
		pastRun{id: 6, branch: "a&b", conclusion: "failure", jobs: bothFailed},
		pastRun{id: 7, branch: "main", conclusion: "failure", jobs: failedOnRerun},
		pastRun{id: 8, branch: "main", conclusion: "success", jobs: []pastJob{expiredUnit, passed("lint", "8.1")}},
		pastRun{id: 9, branch: "main", conclusion: "failure", jobs: bothFailed},
	)
	s := laptop.NewSite(t, "", "GH_TOKEN=the-token", "GH_ENTERPRISE_TOKEN=", "GH_HOST="+g.url)

	// explain checks what a run is compared with, and returns the requests that this took.
	explain := func(run int, before, notice string) string {
		t.Helper()
		out := s.Expect(0, nil, "explain", fmt.Sprint(g.url, "/acme/models/actions/runs/", run), "--format", "json")
		expect.Queries(t, out, map[string]string{
			"join(findings.*.changes.*.before)": before,
			"join(notices.*.summary)":           notice,
		})
		g.mu.Lock()
		defer g.mu.Unlock()
		requests := strings.Join(g.requests, "\n")
		g.requests = nil
		return requests
	}
	expect.Equal(t, `/actions/runs/4/jobs
/actions/jobs/400/logs
/actions/runs/4
/actions/workflows/5/runs
/actions/runs/2/jobs
/actions/jobs/200/logs
/check-runs/400/annotations
/actions/jobs/401/logs
/actions/runs/1/jobs
/actions/jobs/101/logs
/check-runs/401/annotations`, explain(4, "2.0,1.1", ""))
	explain(6, "5.0,1.1", "")
	explain(7, "7.0", "")
	explain(9, "8.1", "The log of an earlier run is not there any more, so not every job was compared with its last pass.")

	g.mu.Lock()
	g.limited = true
	g.mu.Unlock()
	requests := explain(4, "", "Earlier runs could not be read, so not every job was compared with its last pass.")
	expect.Equal(t, 1, strings.Count(requests, "/workflows/"))
	expect.Text(t, requests, "/actions/jobs/401/logs")
}
