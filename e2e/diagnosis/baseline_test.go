//go:build unix

package diagnosis_test

import (
	"archive/zip"
	"baton/internal/engine/diagnose/baseline"
	"baton/internal/engine/diagnose/logline"
	"baton/internal/protocol/rpc"
	"baton/internal/server/runs/query"
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/laptop"
	"baton/internal/testenv/sample"
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// passedLog and failedLog are as GitHub gives them, for a job that has installed a version of numpy.
func passedLog(numpy string) string {
	return stamped(
		"##[group]Run pytest",
		"##[endgroup]",
		"Successfully installed numpy-"+numpy,
		"ERROR: no telemetry",
		"2 passed in 0.1s",
	)
}

func failedLog(numpy, test string) string {
	return stamped(
		"##[group]Run pytest",
		"##[endgroup]",
		"Successfully installed numpy-"+numpy,
		"FAILED a.py::"+test+" - assert 0",
		"##[error]Process completed with exit code 1.",
	)
}

func stamped(lines ...string) string {
	const stamp = "2026-01-02T03:04:05.1234567Z "
	return stamp + strings.Join(lines, "\n"+stamp) + "\n"
}

// asGh returns a job's log as `gh run view --log` prints it.
func asGh(job, log string) (text string) {
	for line := range strings.Lines(log) {
		text += job + "\tTest\t" + line
	}
	return text
}

func zipOf(t *testing.T, files map[string]string) string {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	for name, text := range files {
		file, err := archive.Create(name)
		expect.NoError(t, err)
		_, _ = io.WriteString(file, text) // Close reports a failure.
	}
	expect.NoError(t, archive.Close())
	return packed.String()
}

func TestExplainingALogAgainstABaseline(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := laptop.NewSite(t, "")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(passedLog("1.0"))
	expect.NoError(t, err)
	testenv.WriteFiles(t, s.Dir, map[string]string{
		"red.log":    failedLog("2.0", "test_a"),
		"0_lint.txt": failedLog("2.0", "test_a"),
		"green.log":  passedLog("1.0"),
		"wide.log":   wide,
		"green.zip": zipOf(t, map[string]string{
			"0_ci _ test (3.12).txt": passedLog("1.0"),
			"1_lint.txt":             passedLog("1.1"),
		}),
		"green/lint/2_Test.txt":       passedLog("1.1"),
		"green/0_ci  test (3.12).txt": passedLog("1.0"),
		"green.gh":                    asGh("lint", passedLog("1.1")) + asGh("ci / test (3.12)", passedLog("1.0")),
		"red.gh": asGh("ci / test (3.12)", failedLog("2.0", "test_a")) +
			asGh("lint", failedLog("2.0", "test_b")) +
			asGh("docs", failedLog("2.0", "test_c")),
		"red.zip":   zipOf(t, map[string]string{"0_lint.txt": failedLog("2.0", "test_a")}),
		"junit.xml": `<testsuite><testcase name="a"/></testsuite>`,
		"empty.log": "",
	})
	explain := func(source, passed string) string {
		return s.Expect(0, nil, "explain", source, "--baseline", passed, "--format", "json")
	}
	for _, passed := range []string{"green.log", "wide.log"} {
		s.Expect(0, laptop.Counts{"numpy was 1.0, and is now 2.0": 1}, "explain", "red.log", "--baseline", passed)
	}
	for _, passed := range []string{"green.zip", "green", "green.gh"} {
		expect.Queries(t, explain("red.gh", passed), map[string]string{
			"findings[0].changes[0].before": "1.0",
			"findings[1].changes[0].before": "1.1",
			"findings[1].log_line":          "9",
			"toJSON(findings[2].changes)":   "null",
			"join(notices[0].jobs)":         "docs",
		})
		for _, source := range []string{"red.zip", "0_lint.txt"} {
			expect.Queries(t, explain(source, passed), map[string]string{"findings[0].changes[0].before": "1.1"})
		}
		expect.Text(t, explain("red.log", passed), "The baseline has no job of this name", `!"changes"`)
	}
	piped := s.Command("explain", "-", "--baseline", "green.log")
	piped.Stdin = strings.NewReader(failedLog("3.0", "test_a"))
	out, _, _ := testenv.OutputOf(piped)
	expect.Text(t, out, "numpy was 1.0, and is now 3.0")

	s.Expect(1, laptop.Counts{"--baseline: open absent.log: no such file": 1}, "explain", "red.log", "--baseline", "absent.log")
	s.Expect(1, laptop.Counts{"--baseline: empty.log: it has no output of a step that passed": 1},
		"explain", "red.log", "--baseline", "empty.log")
	s.Expect(1, laptop.Counts{"--baseline: junit.xml: it is a JUnit report": 1}, "explain", "red.log", "--baseline", "junit.xml")
	s.Expect(2, laptop.Counts{"junit.xml: it is a JUnit report, and only logs can be compared": 1},
		"explain", "junit.xml", "--baseline", "green.log")
	s.Expect(2, laptop.Counts{"--baseline is for logs in a file": 1}, "explain", "7", "--baseline", "green.log")
	s.Expect(2, laptop.Counts{"--baseline needs the name of a file": 1}, "explain", "red.log", "--baseline", "")
}

func TestNothingSecretIsQuotedFromABaselineFile(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := laptop.NewSite(t, "")
	token := "ghp_" + strings.Repeat("Ab1", 12)
	testenv.WriteFiles(t, s.Dir, map[string]string{
		"green.log": stamped(
			"Runner name: '"+token+"'",
			"error: the password is swordfish",
			"a==1.0+hunter2",
			"::add-mask::hunter2",
			"b==1.0",
		),
		"red.log": stamped("Runner name: 'two'", "a==2.0", "b==2.0", "##[error]Process completed with exit code 1."),
	})
	for _, format := range []string{"text", "markdown", "json"} {
		out := s.Expect(0, nil, "explain", "red.log", "--baseline", "green.log", "--format", format)
		expect.Text(t, out, "the runner", "1.0", "!Ab1", "!swordfish", "!hunter2")
	}
}

// storedSketches returns the files in which a site keeps the sketches of its passes, and their joined content.
func storedSketches(s *laptop.Site) (paths []string, all []byte) {
	paths, _ = filepath.Glob(filepath.Join(s.Home(), "passes", "*")) // The pattern is valid.
	for _, path := range paths {
		stored, err := os.ReadFile(path)
		if err != nil {
			s.T.Fatal(err)
		}
		all = append(all, stored...)
	}
	return paths, all
}

// saw reports whether a stored sketch knows a line.
func saw(stored []byte, line string) bool {
	return baseline.Decode(stored).Saw(logline.ShapeOf([]byte(line)))
}

func TestALocalFailureIsComparedWithTheLastPassOfItsLeg(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	workflow := func(legs string) string {
		return `
on: push
jobs:
  test:
    runs-on: x
    strategy:
      fail-fast: false
      matrix:
        major: ` + legs + `
    steps:
      - run: |
          echo "Successfully installed numpy-${{ matrix.major }}.$MINOR"
          exit $((CODE * ${{ matrix.major }}))`
	}
	s := laptop.NewSite(t, workflow("[1, 2]"))
	run := func(code int, minor string, counts laptop.Counts, flags ...string) {
		t.Helper()
		args := []string{"run", "--env", fmt.Sprint("CODE=", code), "--env", "MINOR=" + minor}
		s.Expect(code, counts, append(args, flags...)...)
	}
	run(1, "0", laptop.Counts{"numpy was": 0})
	run(0, "1", nil)
	run(0, "2", nil)
	run(0, "3", nil, "--no-baseline")
	run(1, "4", laptop.Counts{"numpy was": 0}, "--no-baseline")
	testenv.WriteFiles(t, s.Dir, testenv.WorkflowFiles("ci", workflow("[3, 2, 1]")))
	run(1, "5", laptop.Counts{"numpy was": 2, "numpy was 1.2, and is now 1.5": 1, "numpy was 2.2, and is now 2.5": 1})
	s.Expect(0, laptop.Counts{"numpy was": 2}, "explain")

	other := &laptop.Site{T: t, Dir: laptop.Repository(t, workflow("[1, 2]")), Env: s.Env}
	other.Expect(1, laptop.Counts{"numpy was": 0}, "run", "--env", "CODE=1", "--env", "MINOR=6")

	paths, _ := storedSketches(s)
	expect.Equal(t, 2, len(paths))
	for _, path := range paths {
		expect.NoError(t, os.Truncate(path, 20))
	}
	run(1, "7", laptop.Counts{"numpy was": 0, "sketch": 0})
}

func TestASketchHasNoSecretAndNothingOfAToleratedFailure(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := laptop.NewSite(t, `
on: push
jobs:
  test:
    runs-on: x
    steps:
      - run: |
          echo "a==1.0+$LATE"
          echo "b==1.0+${{ secrets.KEY }}"
          echo "c==1.0+public"
          echo "ERROR: no telemetry"
      - run: echo "::add-mask::$LATE"
      - run: 'echo "ERROR: the probe failed"; exit 1'
        continue-on-error: true
      - uses: $/inner
      - run: seq 3000000; echo "the last word"`)
	testenv.WriteFiles(t, s.Dir, map[string]string{"inner/action.yml": `
runs:
  using: composite
  steps:
    - run: 'echo "ERROR: inside"; exit 1'
      shell: bash
      continue-on-error: true
    - run: echo done
      shell: bash`})
	s.Expect(0, nil, "run", "-s", "KEY=hunter2", "--env", "LATE=swordfish")
	_, stored := storedSketches(s)
	expect.Text(t, string(stored), "1.0+public", "!hunter2", "!swordfish", "!telemetry")
	for line, want := range map[string]bool{
		"ERROR: no telemetry":     true,
		"the last word":           true,
		"ERROR: the probe failed": false,
		"ERROR: inside":           false,
	} {
		if saw(stored, line) != want {
			t.Errorf("it saw %q: %v", line, !want)
		}
	}
}

func TestAServerComparesAFailureWithTheNearestPass(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	first := c.Runner("one")
	r := c.Add("acme/models", sample.Installing, map[string]string{"version": "0"})
	push := func(branch, version string) query.Run {
		t.Helper()
		r.Git("checkout", "-qB", branch)
		r.Commit(fmt.Sprint("before run ", len(r.Runs())+1), map[string]string{"version": version})
		r.Git("checkout", "-q", "main") // The server takes the branch that is checked out for the default one.
		return c.Ended(r.Sync()[0].ID)
	}
	expect.Equal(t, "[]", cluster.Changes(push("main", "9")))
	old := push("main", "1")
	push("main", "2")
	expect.Equal(t, "[numpy was 2, and is now 9]", cluster.Changes(push("topic", "9")))
	push("topic", "3")
	expect.Equal(t, "[numpy was 3, and is now 9]", cluster.Changes(push("topic", "9")))

	c.Do("runs", "rerun", fmt.Sprint(old.ID))
	c.Succeeds(old.ID)
	first.Kill()
	c.Runner("two")
	last := push("main", "9")
	expect.Equal(t, "[numpy was 2, and is now 9 the runner was one, and is now two]", cluster.Changes(last))
	expect.Text(t, c.Do("explain", fmt.Sprint(last.ID)), "numpy was 2, and is now 9")
}

func TestAServerOnlyHandsASketchOnAndDropsItWithItsRun(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	r := c.Add("acme/models", sample.OneJob("true"), nil)
	p := c.Puppet("puppet", "x")

	const passed = `{"conclusion": "success", "steps": []}`
	// exchange runs the job once, and returns the sketch that its runner was given.
	exchange := func(outcome string, sketch []byte) string {
		t.Helper()
		id := r.Dispatch()
		l := p.Take()
		if _, err := p.Report(t.Context(), &rpc.ReportRequest{
			Lease:  l.Lease,
			Job:    []byte(outcome),
			Sketch: sketch,
		}); err != nil {
			t.Fatal(err)
		}
		c.Ended(id)
		return string(l.LastPass)
	}
	const sketch = "of a later format \x00\xff"
	expect.Equal(t, "", exchange(passed, []byte(sketch)))
	expect.Equal(t, sketch, exchange(`{"conclusion": "failure", "fault": {"cause": "code"}}`, []byte("of a failure")))
	expect.Equal(t, sketch, exchange(passed, make([]byte, baseline.MaxSize+1)))
	expect.Equal(t, sketch, exchange(passed, nil)) // A released runner sends none.
	expect.Equal(t, sketch, exchange(passed, nil))

	shown := c.Do("runs", "view", "1", "--format", "json") + c.Get(r.Actions()+"/runs/1/jobs").Body
	expect.Text(t, shown, "success", "!later format", "!"+base64.StdEncoding.EncodeToString([]byte(sketch)))

	expect.Equal(t, http.StatusNoContent, c.Request(http.MethodDelete, r.Actions()+"/runs/1", "").Status)
	expect.Equal(t, "", exchange(passed, []byte(sketch)))
	c.Do("repo", "remove", r.FullName)
}

func TestAFailureInAContainerNamesItsNewImage(t *testing.T) {
	testenv.Slow(t)
	base := testenv.Image(t)
	t.Parallel()
	s := laptop.NewSite(t, `
on: push
jobs:
  a:
    runs-on: x
    container: moving:1
    steps:
      - run: test $EDITION = old`)
	publish := func(edition string) {
		build := exec.CommandContext(t.Context(), "docker", "build", "--quiet", "--tag", "moving:1", "-")
		build.Stdin = strings.NewReader("FROM " + base + "\nENV EDITION=" + edition)
		if out, err := build.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	publish("old")
	s.Expect(0, nil, "run")
	publish("new")
	s.Expect(1, laptop.Counts{"moving:1 was sha256:": 1}, "run")
}

// noise looks worse than news, and comes after it. Only a pass can show that it is always there.
const (
	news  = "error: the manifest lacks a widget"
	noise = "FATAL ERROR: cannot upload telemetry, upload failed after 3 tries"
)

// noisy is a workflow whose job fails once there is a file called broken in $ROOT.
const noisy = `
on: [workflow_dispatch, push]
jobs:
  a:
    runs-on: x
    steps:
      - name: work
        run: |
          test ! -e $ROOT/broken || echo "` + news + `"
          echo "` + noise + `"
          test ! -e $ROOT/broken`

func TestALineThatTheLastPassHadIsNotTheReason(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	c.Runner("one")
	known := c.Add("acme/known", noisy, nil)
	unknown := c.Add("acme/unknown", noisy, nil)
	s := laptop.NewSite(t, noisy, "ROOT="+c.Root)
	c.Succeeds(known.Dispatch())
	s.Expect(0, nil, "run")
	c.Touch("broken")

	green := stamped(noise)
	red := stamped(news, noise, "##[error]Process completed with exit code 1.")
	testenv.WriteFiles(t, s.Dir, map[string]string{"green.log": green, "red.log": red})
	onMain := func(id int, conclusion, log string) pastRun {
		job := pastJob{name: "a", attempt: 1, conclusion: conclusion, log: log}
		return pastRun{id: id, branch: "main", conclusion: conclusion, jobs: []pastJob{job}}
	}
	g := newPastRuns(t, onMain(1, "failure", red), onMain(2, "success", green), onMain(3, "failure", red))
	s.Env = append(s.Env, "GH_TOKEN=the-token", "GH_ENTERPRISE_TOKEN=", "GH_HOST="+g.url)
	runs := g.url + "/acme/models/actions/runs/"
	summary := func(code int, args ...string) string {
		t.Helper()
		text, err := expect.EvalJSON(s.Expect(code, nil, append(args, "--format", "json")...), "findings[0].summary")
		expect.NoError(t, err)
		return text
	}
	for _, summaries := range []struct{ without, with string }{
		{c.Ended(unknown.Dispatch()).Findings[0].Summary, c.Ended(known.Dispatch()).Findings[0].Summary},
		{summary(1, "run", "--no-baseline"), summary(1, "run")},
		{summary(0, "explain", "red.log"), summary(0, "explain", "red.log", "--baseline", "green.log")},
		{summary(0, "explain", runs+"1"), summary(0, "explain", runs+"3")},
	} {
		expect.Text(t, summaries.without, "telemetry")
		expect.Text(t, summaries.with, "widget")
	}
}
