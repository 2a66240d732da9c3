package runstore_test

import (
	"baton/internal/local/runstore"
	"baton/internal/testenv"
	"fmt"
	"slices"
	"testing"
	"time"
)

// releasedReport has only the fields that the first release wrote, and a log in a home that has since been moved.
const releasedReport = `{"version": 1, "number": 1, "event": "push", "conclusion": "failure", "jobs": [
	{"id": "skipped", "name": "skipped", "workflow": ".github/workflows/old.yml", "title": "Old", "conclusion": "skipped"},
	{"id": "a", "name": "a", "workflow": ".github/workflows/old.yml", "title": "Old", "conclusion": "failure",
	 "attempts": 1, "log": "/moved/runs/1/1-a.log"}]}`

// reportOf returns the report of a run with one job, which has ended just now.
func reportOf(number int, branch, changes, conclusion string) string {
	fault := "null"
	if conclusion == "failure" {
		fault = `{"cause": "code"}`
	}
	return fmt.Sprintf(`{"version": 1, "number": %d, "event": "push", "conclusion": %q, "completed_at": %q,
		"checkout": {"repository": "Acme/Models", "ref": "refs/heads/%s", "commit": "abc", "changes": %q},
		"workflows": [{"path": ".github/workflows/ci.yml", "name": "CI"}],
		"jobs": [{"name": "a", "title": "A title", "conclusion": %[2]q, "fault": %[6]s, "attempts": 1, "log": "1-a.log"}]}`,
		number, conclusion, time.Now().Format(time.RFC3339), branch, changes, fault)
}

func storeOf(t *testing.T, reports ...string) runstore.Store {
	home := t.TempDir()
	for i, text := range reports {
		testenv.WriteFiles(t, home, map[string]string{fmt.Sprintf("runs/%d/report.json", i+1): text})
	}
	return runstore.Store{Home: home}
}

func TestFilters(t *testing.T) {
	store := storeOf(t, releasedReport, reportOf(2, "main", "", "success"), reportOf(3, "fix", "", "failure"))
	for filter, want := range map[runstore.Filter][]int64{
		{}:                          {3, 2, 1},
		{Limit: 2}:                  {3, 2},
		{Repository: "acme/models"}: {3, 2},
		{Branch: "main", Limit: 1}:  {2},
		{Status: "failure"}:         {3, 1},
		{Status: "completed"}:       {3, 2, 1},
		{Status: "in_progress"}:     nil,
		{Event: "release"}:          nil,
		{Workflow: "ci"}:            {3, 2},
		{Workflow: "old.yml"}:       {1},
	} {
		var got []int64
		for _, run := range store.List(filter) {
			got = append(got, run.ID)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%+v gives %v, want %v", filter, got, want)
		}
	}
}

func TestARunOfTheFirstReleaseHasItsTriesAndLogs(t *testing.T) {
	store := storeOf(t, releasedReport)
	const line = "2026-01-01T00:00:00.000000Z 1 hello\n"
	testenv.WriteFiles(t, store.Home, map[string]string{"runs/1/1-a.log": line})
	run, err := store.Run(1)
	if err != nil {
		t.Fatal(err)
	}
	if run.Title != "Old" || run.Jobs[0].JobID != 2 || run.Jobs[1].JobID != 1 || len(run.Jobs[1].History) != 1 {
		t.Fatalf("got %+v", run)
	}

	var log []byte
	_, err = runstore.ReadLog(run.Jobs[1].History[0], 0, func(block []byte) error {
		log = append(log, block...)
		return nil
	})
	if err != nil || string(log) != line {
		t.Errorf("got %q, %v", log, err)
	}
}

func TestOnlyTheSameTreeMakesAJobFlaky(t *testing.T) {
	for _, c := range []struct {
		failedWith, passedWith string
		flaky                  int
	}{
		{failedWith: "", passedWith: "", flaky: 1},
		{failedWith: "1f", passedWith: "1f", flaky: 1},
		{failedWith: "", passedWith: "1f"},
		{failedWith: "1f", passedWith: "2e"},
		{failedWith: "unknown", passedWith: "unknown"},
	} {
		store := storeOf(t, reportOf(1, "main", c.failedWith, "failure"), reportOf(2, "main", c.passedWith, "success"))
		if found := store.Flaky("acme/models", time.Now().Add(-time.Hour)); len(found.Flaky) != c.flaky {
			t.Errorf("%+v gives %+v", c, found)
		}
		if found := store.Flaky("acme/models", time.Now().Add(time.Hour)); len(found.Flaky) > 0 {
			t.Errorf("runs that are too old give %+v", found)
		}
	}
}
