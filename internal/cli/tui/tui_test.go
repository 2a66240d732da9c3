package tui

import (
	"baton/internal/base/logs"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func texts(rows []row) []string {
	var lines []string
	for _, r := range rows {
		lines = append(lines, r.text)
	}
	return lines
}

func TestTheTreeSaysWhereAJobStands(t *testing.T) {
	failedTry := report.Try{Log: "1-a.log", Conclusion: result.Failure, Fault: &result.Fault{Cause: result.CauseNetwork}}
	for want, job := range map[string]report.Job{
		"  ○ a  waiting for a free slot": {Reason: "waiting for a free slot"},

		"  ● a":          {Tries: 1},
		"  ● a  on gpu1": {Tries: 1, History: []report.Try{{Runner: "gpu1"}}},
		"  ● a  try 2":   {Tries: 2, History: []report.Try{failedTry, {Log: "1-a.try2.log"}}},

		"  ○ a  try 1 failed (network)  waiting to be retried": {
			Tries:   1,
			History: []report.Try{failedTry},
			Reason:  "waiting to be retried",
		},
	} {
		job.Name = "a"
		if got := texts(Style{}.tree([]report.Job{job}, lastLine))[1]; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAShortScreenKeepsTheRowsThatMatterMost(t *testing.T) {
	rows := []row{
		{"title", rankTitle},
		{"passed", rankQuietJob},
		{"failed", rankFailedJob},
		{"running", rankRunningJob},
		{"old step", rankOldStep},
	}
	if got := texts(fit(rows, 4)); !slices.Equal(got, []string{"title", "failed", "running", "  and 2 more lines"}) {
		t.Errorf("got %q", got)
	}
}

func TestTheStreamPrintsEveryTryAndThenClosesItsLog(t *testing.T) {
	var out strings.Builder
	stream := NewStream(&out, Style{})
	job := report.Job{Job: result.Job{Conclusion: result.Success}}
	var cursors []*cursor
	for try := 1; try <= 2; try++ {
		job.Log = filepath.Join(t.TempDir(), "log")
		job.History = append(job.History, report.Try{Log: job.Log})
		if err := os.WriteFile(job.Log, logs.Stamp(nil, time.Now(), 1, fmt.Appendln(nil, "try", try)), 0o600); err != nil {
			t.Fatal(err)
		}
		stream.LogGrew("a", job.Log)
		cursors = append(cursors, stream.cursors[job.Log])
	}
	stream.JobEnded("a", job)
	<-stream.Close()

	if want := "[a] try 1\n[a] try 2\n[a] ✓ success\n"; out.String() != want {
		t.Errorf("got %q", out.String())
	}
	for i, c := range cursors {
		if err := c.file.Close(); !errors.Is(err, os.ErrClosed) {
			t.Errorf("the log of try %d was left open", i+1)
		}
	}
}

func TestAFindingShowsItsPlacesAndCountsWhatItLeavesOut(t *testing.T) {
	got := Style{}.finding(report.Finding{
		Cause:       result.CauseCode,
		Summary:     "It \x1b[2Jbroke",
		Tests:       []result.Problem{{Name: "test_a"}},
		TestCount:   3,
		Annotations: []result.Annotation{{File: "a.py", Line: 7, Message: "bad"}, {File: "b.py", Message: "worse"}},
		Evidence:    []string{"KeyError"},
		LogLine:     9,
	})
	const want = `✗ code: It broke
  test    test_a
  test    and 2 more
  error   a.py:7: bad
  error   b.py: worse
  │ KeyError
  log     line 9
`
	if got != want {
		t.Errorf("got:\n%s", got)
	}
}

func TestMermaidPutsAMatrixInOneBoxAndEscapesNames(t *testing.T) {
	got := Mermaid(&report.Plan{
		Workflows: []report.PlannedWorkflow{{Title: "CI"}},
		Jobs: []report.PlannedJob{
			{ID: "test", Key: "test[0]", Name: `test ("a")`, State: report.Planned},
			{ID: "test", Key: "test[1]", Name: "test (b)", State: report.Planned},
			{ID: "ship", Key: "ship", Name: "ship", Needs: []string{"test"}, State: report.Skipped},
		},
	})
	for _, want := range []string{`subgraph n2["test"]`, `n3["test (#34;a#34;)"]`, `n5["ship"]:::skipped`, "n2 --> n5"} {
		if !strings.Contains(got, want) {
			t.Errorf("%q is not in:\n%s", want, got)
		}
	}
}
