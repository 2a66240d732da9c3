package diagnose

import (
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestEachPatternMatchesItsExample(t *testing.T) {
	err := slices.Concat(
		resultScripts, verdictsOnJobs, resultLines, gateNames, missingArtifact, brokenScript, complaints, aboutJobs,
		refusedTokens, variableLines, hookExits, runnerExits, oldNodeWarnings, retryWarnings,
	).Check()
	if err != nil {
		t.Error(err)
	}
}

// failedJob is a job of a workflow whose step exited with 1. Its first line is quoted, though nothing proves it.
func failedJob(key string, lines ...string) report.Job {
	fault := &result.Fault{
		Cause:    result.CauseCode,
		Message:  result.ExitMessage(1),
		ExitCode: new(1),
		Step:     key,
		Evidence: lines,
		Likely:   true,
	}
	if len(lines) > 0 {
		fault.Errors = []result.Problem{{Message: lines[0]}}
	}
	return report.Job{Key: key, Name: key, Workflow: "ci.yml", Job: result.Job{Conclusion: result.Failure, Fault: fault}}
}

func gateOn(key string, needs ...string) report.Job {
	job := failedJob(key, "no")
	job.Needs = needs
	job.Reliance = report.Reliance{Jobs: needs, Whole: true}
	return job
}

func cancelledJob(key string) report.Job {
	job := failedJob(key)
	job.Conclusion = result.Cancelled
	job.Fault = &result.Fault{Cause: result.CauseCancelled, Message: "Cancelled"}
	return job
}

func skippedJob(key string, needs ...string) report.Job {
	return report.Job{Key: key, Name: key, Workflow: "ci.yml", Needs: needs, Job: result.Job{Conclusion: result.Skipped}}
}

func changedJob(job report.Job, change func(*report.Job)) report.Job {
	change(&job)
	return job
}

// foldsOf gives each finding's jobs and consequences, sorted.
func foldsOf(jobs ...report.Job) string {
	var all []string
	for _, f := range Findings(jobs) {
		all = append(all, fmt.Sprint(f.Jobs, f.Consequences))
	}
	slices.Sort(all)
	return strings.Join(all, "; ")
}

func TestAGateIsFoldedUnderWhatFailedFirst(t *testing.T) {
	tolerated := changedJob(failedJob("a"), func(j *report.Job) { j.Tolerated = true })
	elsewhere := changedJob(failedJob("a"), func(j *report.Job) { j.Workflow = "other.yml" })
	for name, c := range map[string]struct {
		jobs []report.Job
		want string
	}{
		"before its need":    {[]report.Job{gateOn("g", "A"), failedJob("a")}, "[a] [g]"},
		"only what it needs": {[]report.Job{failedJob("a"), failedJob("ab"), gateOn("g", "a")}, "[a] [g]; [ab] []"},
		"on two failures":    {[]report.Job{failedJob("a"), failedJob("b"), gateOn("g", "a", "b")}, "[a] [g]; [b] [g]"},
		"on a gate":          {[]report.Job{gateOn("h", "g"), gateOn("g", "a"), failedJob("a")}, "[a] [h g]"},
		"on a skipped job":   {[]report.Job{failedJob("a"), skippedJob("b", "a"), gateOn("g", "b")}, "[a] [g]"},
		"on fail-fast":       {[]report.Job{cancelledJob("a[0]"), failedJob("a[1]"), gateOn("g", "a")}, "[a[0]] []; [a[1]] [g]"},
		"on a cancellation":  {[]report.Job{cancelledJob("a"), gateOn("g", "a")}, "[a] [g]"},
		"after a call":       {[]report.Job{failedJob("c[1]/a"), gateOn("g", "c")}, "[c[1]/a] [g]"},
		"in one call of two": {
			[]report.Job{failedJob("c[0]/a"), failedJob("c[1]/a"), gateOn("c[1]/g", "c/a")},
			"[c[0]/a] []; [c[1]/a] [c[1]/g]",
		},
		"nothing had failed":  {[]report.Job{skippedJob("a"), failedJob("b"), gateOn("g", "a")}, "[b] []; [g] []"},
		"on a tolerated job":  {[]report.Job{tolerated, gateOn("g", "a")}, "[g] []"},
		"in another workflow": {[]report.Job{elsewhere, gateOn("g", "a")}, "[a] []; [g] []"},
	} {
		if got := foldsOf(c.jobs...); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestAJobWithAReasonOfItsOwnStaysAFinding(t *testing.T) {
	reporter := func(lines ...string) report.Job {
		job := failedJob("g", lines...)
		job.Needs = []string{"a"}
		job.Reliance.Jobs = job.Needs
		return job
	}
	for name, c := range map[string]struct {
		job    report.Job
		folded bool
	}{
		"gives results":     {reporter("a: failure"), true},
		"lacks artifact":    {reporter("Artifact not found for name: wheel"), true},
		"forced":            {changedJob(reporter("sent"), func(j *report.Job) { j.Reliance.Forced = true }), true},
		"forced, but sick":  {changedJob(reporter("HTTP 502"), func(j *report.Job) { j.Reliance.Forced = true }), false},
		"says nothing":      {reporter(), false},
		"complains":         {reporter("a: failure", "rm: cannot remove 'x'"), false},
		"speaks of its own": {reporter("a: failure", "coverage 61 is below 80"), false},
		"other exit code": {changedJob(reporter("a: failure"), func(j *report.Job) {
			j.Fault.ExitCode = new(22)
		}), false},
		"reads no result": {changedJob(reporter("a: failure"), func(j *report.Job) { j.Reliance.Jobs = nil }), false},
		"failed test": {changedJob(reporter("a: failure"), func(j *report.Job) {
			j.Fault.Tests = []result.Problem{{Name: "t"}}
		}), false},
		"compiler's error": {changedJob(reporter("a: failure"), func(j *report.Job) {
			j.Fault.Likely = false
			j.Fault.Errors[0].Location = "a.c:1"
		}), false},
		"lost runner": {changedJob(gateOn("g", "a"), func(j *report.Job) {
			j.Fault = &result.Fault{Cause: result.CauseRunnerLost}
		}), false},
		"killed": {changedJob(gateOn("g", "a"), func(j *report.Job) {
			j.Fault.Cause = result.CauseOutOfMemory
		}), false},
		"lacks jq": {changedJob(gateOn("g", "a"), func(j *report.Job) { j.Fault.ExitCode = new(127) }), false},
		"crashes": {changedJob(gateOn("g", "a"), func(j *report.Job) {
			j.Fault.Evidence = []string{"KeyError: 'b'"}
		}), false},
	} {
		if got := foldsOf(failedJob("a"), c.job); (got == "[a] [g]") != c.folded {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestAGateIsKnownByItsTextWhereNoWorkflowIs(t *testing.T) {
	logged := func(name, step string, lines ...string) report.Job {
		job := failedJob(name, lines...)
		job.Workflow = ""
		job.Fault.Step = step
		return job
	}
	const (
		both    = "[lint] [%[1]s]; [test (1)] [%[1]s]"
		neither = "[%s] []; [lint] []; [test (1)] []"
	)
	for _, c := range []struct {
		job  report.Job
		want string
	}{
		{logged("done", `Run if [ "failure" != "success" ]; then`), both},
		{logged("done", "Decide", "Some of the required to succeed jobs failed"), both},
		{logged("ci-gate", "Run exit 1"), both},
		{logged("ci-gate", "Check", "test: failure"), "[lint] []; [test (1)] [%s]"},
		{logged("e2e", "Run exit 1"), neither},
		{logged("e2e", "Train", "status: failure"), neither},
		{logged("ci-gate", "Check", "the label is missing"), neither},
		{
			logged("train", "Submit", "job 812: the loss is NaN", "One or more training jobs failed"),
			"[lint] []; [test (1)] []; [%s] []",
		},
		{logged("ci-gate", "Check", "coverage is below 80", "Quality gate status: failure"), neither},
		{logged("e2e", "Submit", "One or more jobs failed", "fatal: the cluster is down"), neither},
	} {
		want := fmt.Sprintf(c.want, c.job.Name)
		if got := foldsOf(c.job, logged("lint", "Lint"), logged("test (1)", "Test")); got != want {
			t.Errorf("step %q: got %s, want %s", c.job.Fault.Step, got, want)
		}
	}
	if got := foldsOf(logged("ci-gate", "Run exit 1")); got != "[ci-gate] []" {
		t.Errorf("a gate by itself gives %s", got)
	}
}

func TestAPassAfterOtherNeedsOrSecretsShowsNoFlake(t *testing.T) {
	for name, c := range map[string]struct {
		failure Outcome
		flaky   bool
	}{
		"by itself":      {Outcome{Cause: result.CauseCode}, true},
		"after failure":  {Outcome{Cause: result.CauseCode, AfterFailure: true}, false},
		"its own test":   {Outcome{Cause: result.CauseCode, AfterFailure: true, Tests: []string{"t"}}, true},
		"lacked a token": {Outcome{Cause: result.CauseConfig, Inferred: true}, false},
	} {
		c.failure.Run = 1
		outcomes := []Outcome{c.failure, {Run: 2}}
		listed := len(Unstable(outcomes).Flaky) > 0
		recalled := Recall(report.Finding{Jobs: []string{""}}, 1, outcomes).Flaky
		if listed != c.flaky || recalled != c.flaky {
			t.Errorf("%s: listed is %v, and recalled is %v", name, listed, recalled)
		}
	}
}
