package history

import (
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"baton/internal/testenv"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
)

func begin(t *testing.T) *Run {
	t.Helper()
	run, err := Begin(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = run.lock.Close() })
	return run
}

func read(t *testing.T, run *Run) report.Report {
	t.Helper()
	stored, err := Read(run.Home, run.Number)
	if err != nil {
		t.Fatal(err)
	}
	return stored
}

func TestARunIsReadAsItStands(t *testing.T) {
	run := begin(t)
	if _, err := Read(run.Home, run.Number); !errors.Is(err, ErrNotKept) {
		t.Errorf("a run that has recorded nothing yet gives %v", err)
	}

	soFar := &report.Report{Number: run.Number, Event: "push"}
	if err := run.SaveProgress(soFar); err != nil {
		t.Fatal(err)
	}
	testenv.WriteFiles(t, run.Dir, map[string]string{ReportFile: `{"version": 1, "conclu`})
	if got := read(t, run); got.Event != "push" || got.Conclusion != "" {
		t.Errorf("while its report is half written, it is %+v", got)
	}

	soFar.Conclusion = result.Success
	if err := errors.Join(run.SaveReport(soFar), run.End()); err != nil {
		t.Fatal(err)
	}
	if got := read(t, run); got.Conclusion != result.Success {
		t.Errorf("at its end, it is %+v", got)
	}

	testenv.WriteFiles(t, run.Dir, map[string]string{ReportFile: `{"vers`, "1-job.log": ""})
	if got, err := Read(run.Home, run.Number); err == nil || errors.Is(err, ErrNotKept) {
		t.Errorf("with a damaged report, it is %+v, %v", got, err)
	}
}

func TestAKilledRunHasFailedAndLosesNoLog(t *testing.T) {
	run := begin(t)
	log := func(name string) string { return filepath.Join(run.Dir, name) }
	failedTry := report.Try{Conclusion: result.Failure, Log: log("3-retried.log")}
	err := run.SaveProgress(&report.Report{Number: run.Number, Jobs: []report.Job{
		{Name: "done", Tries: 1, Log: log("1-done.log"), Job: result.Job{Conclusion: result.Success}},
		{Name: "running", Tries: 1, Log: log("2-running.log")},
		{Name: "retried", Tries: 1, History: []report.Try{failedTry}, Reason: "waiting to be retried"},
		{Name: "late (3.12)"},
		{Name: "never"},
	}})
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"1-done", "2-running", "3-retried", "3-retried.try2", "4-late-3.12", "10-unplanned"} {
		testenv.WriteFiles(t, run.Dir, map[string]string{name + ".log": ""})
	}
	if err := run.lock.Close(); err != nil { // This is all that the death of the process does.
		t.Fatal(err)
	}

	killed := read(t, run)
	var got []string
	for _, job := range killed.Jobs {
		got = append(got, fmt.Sprint(job.Name, ": ", job.Conclusion, " ", job.Tries, " ", filepath.Base(job.Log)))
	}
	want := []string{
		"done: success 1 1-done.log",
		"running: failure 1 2-running.log",
		"retried: failure 2 3-retried.try2.log",
		"late (3.12): failure 1 4-late-3.12.log",
		"never: skipped 0 .",
		"unplanned: failure 1 10-unplanned.log",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if killed.Conclusion != result.Failure || len(killed.Findings) != 1 || killed.Findings[0].Cause != result.CauseRunnerLost {
		t.Errorf("it ended with %s, and the findings %+v", killed.Conclusion, killed.Findings)
	}
}
