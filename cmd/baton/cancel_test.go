//go:build unix

package main

import (
	"baton/internal/testenv"
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
)

// session is a run whose output is read as it comes.
type session struct {
	*testing.T
	cmd   *exec.Cmd
	lines *bufio.Scanner
	seen  strings.Builder
}

func start(t *testing.T, cmd *exec.Cmd) *session {
	t.Helper()
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	return &session{T: t, cmd: cmd, lines: bufio.NewScanner(out)}
}

// until reads up to a line that ends in suffix; "" reads everything.
func (s *session) until(suffix string) {
	s.Helper()
	for s.lines.Scan() {
		s.seen.WriteString(s.lines.Text() + "\n")
		if suffix != "" && strings.HasSuffix(s.lines.Text(), suffix) {
			return
		}
	}
	if suffix != "" {
		s.Fatalf("no line ends in %q:\n%s", suffix, &s.seen)
	}
}

func (s *session) interrupt() {
	s.Helper()
	if err := s.cmd.Process.Signal(os.Interrupt); err != nil {
		s.Fatal(err)
	}
}

func (s *session) finish(wantCode int) string {
	s.Helper()
	s.until("")
	if code := exitCode(s.cmd.Wait()); code != wantCode {
		s.Fatalf("exit code %d, want %d:\n%s", code, wantCode, &s.seen)
	}
	return s.seen.String()
}

func readFile(t *testing.T, elem ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(elem...))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func expectQueries(t *testing.T, document string, wants map[string]string) {
	t.Helper()
	for source, want := range wants {
		if got, err := evalJSON(document, source); got != want || err != nil {
			t.Errorf("%s is %q, want %q (%v)", source, got, want, err)
		}
	}
}

// eventually waits for something that another process brings about.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until " + what)
		}
	}
}

func TestInterruptRunsTrapsThenAlwaysAndPostSteps(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "node")
	dir := repository(t, `
on: push
jobs:
  work:
    runs-on: self-hosted
    steps:
      - uses: $/tidy
      - run: |
          trap 'echo trapped; exit 7' INT
          sh -c 'echo ready; exec sleep 600'
      - run: echo wrong
      - {if: failure(), run: echo wrong}
      - {if: cancelled(), run: 'echo "status ${{ job.status }}"'}
  skipped: {needs: work, runs-on: self-hosted, steps: [run: echo wrong]}
  report:
    needs: work
    if: always()
    runs-on: self-hosted
    steps: [run: 'echo "work was ${{ needs.work.result }}"']
`)
	testenv.WriteFiles(t, dir, map[string]string{
		"tidy/action.yml": "runs: {using: node24, main: main.js, post: post.js}",
		"tidy/main.js":    "",
		"tidy/post.js":    "console.log('tidied')",
	})
	s := start(t, baton(t, dir, "run", "--report", "r.json"))
	s.until("] ready")
	s.interrupt()
	for _, line := range []string{"] trapped", "] status cancelled", "] tidied", "] work was cancelled"} {
		s.until(line)
	}
	if out := s.finish(130); strings.Contains(out, "] wrong") {
		t.Errorf("a step ran that should not have:\n%s", out)
	}
	expectQueries(t, readFile(t, dir, "r.json"), map[string]string{
		"conclusion":                       "cancelled",
		"join(jobs.*.conclusion)":          "cancelled,skipped,success",
		"join(jobs[0].steps.*.conclusion)": "success,cancelled,skipped,skipped,success,success",
		"jobs[0].steps[1].exit_code":       "7",
		"join(findings.*.summary)":         "Cancelled by the user",
	})
}

func TestSecondInterruptEndsEverything(t *testing.T) {
	t.Parallel()
	dir := repository(t, `
on: push
jobs:
  stubborn:
    runs-on: self-hosted
    steps:
      - run: sh -c 'echo ready; exec sleep 600'
      - if: always()
        run: |
          trap '' INT TERM
          nohup sleep 600 >/dev/null 2>&1 &
          echo $! > "$PIDS/child"; echo $$ > "$PIDS/step"
          echo cleaning; sleep 600
      - {if: always(), run: echo wrong}
  later: {needs: stubborn, if: always(), runs-on: self-hosted, steps: [run: echo wrong]}
`)
	s := start(t, baton(t, dir, "run", "--env", "PIDS="+dir))
	s.until("] ready")
	s.interrupt()
	s.until("] cleaning")
	s.interrupt()
	if out := s.finish(130); strings.Contains(out, "] wrong") {
		t.Errorf("a step ran after the second interrupt:\n%s", out)
	}
	if alive(readFile(t, dir, "child")) || alive(readFile(t, dir, "step")) {
		t.Error("a process outlived the run")
	}
}

func TestNextRunCleansUpAfterAKilledOne(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux can find such processes")
	}
	dir := repository(t, `
on: push
jobs:
  doomed:
    runs-on: self-hosted
    steps: [run: 'setsid sleep 600 & echo $! > "$PIDS/child"; echo ready; wait']
  next: {runs-on: self-hosted, steps: [run: "true"]}
`)
	first := baton(t, dir, "run", "-j", "doomed", "--env", "PIDS="+dir)
	s := start(t, first)
	s.until("] ready")
	if err := first.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	s.finish(-1)
	second := baton(t, dir, "run", "-j", "next")
	second.Env = first.Env
	start(t, second).finish(0)
	eventually(t, "the stray process has gone", func() bool { return !alive(readFile(t, dir, "child")) })
	home := strings.TrimPrefix(first.Env[len(first.Env)-1], "BATON_HOME=")
	if left, _ := os.ReadDir(filepath.Join(home, "work")); len(left) > 0 {
		t.Errorf("work folders are left: %v", left)
	}
}

func TestSlowReaderHoldsUpNoJobAndLosesNoLine(t *testing.T) {
	t.Parallel()
	dir := repository(t, `
on: push
jobs:
  loud:
    runs-on: self-hosted
    steps: [run: 'seq 200000; touch "$OUT/done"']
`)
	cmd := baton(t, dir, "run", "--env", "OUT="+dir)
	out, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the job has ended unread", func() bool {
		_, err := os.Stat(filepath.Join(dir, "done"))
		return err == nil
	})
	text, _ := io.ReadAll(out)
	if err := cmd.Wait(); err != nil || strings.Count(string(text), "[loud] ") != 200000+2 {
		t.Errorf("got %d lines: %v", strings.Count(string(text), "[loud] "), err)
	}
}

func TestLiveTreeOnATerminal(t *testing.T) {
	t.Parallel()
	dir := repository(t, `
name: Live
on: push
jobs:
  train:
    runs-on: self-hosted
    steps: [{name: Fit the model, run: 'printf "\033]0;title\007epoch 1\n"; sleep 600'}]
  after: {needs: train, runs-on: self-hosted, steps: [run: "true"]}
`)
	screen := openTerminal(t, dir, baton(t, dir).Env, "baton run")
	screen.shows("● train", "● Fit the model", "    epoch 1", "○ after", "1 running, 1 waiting")
	screen.send("C-c")
	screen.shows("⊘ train", "Cancelled by the user", "exit 130")
	if text := screen.text(); strings.Contains(text, "●") {
		t.Errorf("the live tree was not erased:\n%s", text)
	}
}
