//go:build unix

package local_test

import (
	"baton/internal/testenv"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/laptop"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func TestInterruptRunsTrapsThenAlwaysAndPostSteps(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	testenv.Program(t, "node")
	dir := laptop.Repository(t, `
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
      - if: failure()
        run: echo wrong
      - if: cancelled()
        run: echo "status ${{ job.status }}"
  skipped:
    needs: work
    runs-on: self-hosted
    steps:
      - run: echo wrong
  report:
    needs: work
    if: always()
    runs-on: self-hosted
    steps:
      - run: echo "work was ${{ needs.work.result }}"`)
	testenv.WriteFiles(t, dir, map[string]string{
		"tidy/action.yml": `
runs:
  using: node24
  main: main.js
  post: post.js`,
		"tidy/main.js": "",
		"tidy/post.js": "console.log('tidied')",
	})
	s := laptop.Start(t, laptop.Command(t, dir, "run", "--report", "r.json"))
	s.Until("] ready")
	s.Interrupt()
	for _, line := range []string{"] trapped", "] status cancelled", "] tidied", "] work was cancelled"} {
		s.Until(line)
	}
	if out := s.Finish(130); strings.Contains(out, "] wrong") {
		t.Errorf("a step ran that should not have:\n%s", out)
	}
	expect.Queries(t, testenv.ReadFile(t, dir, "r.json"), map[string]string{
		"conclusion":                       "cancelled",
		"join(jobs.*.conclusion)":          "cancelled,skipped,success",
		"join(jobs[0].steps.*.conclusion)": "success,cancelled,skipped,skipped,success,success",
		"jobs[0].steps[1].exit_code":       "7",
		"join(findings.*.summary)":         "Cancelled by the user",
	})
}

func TestSecondInterruptEndsEverything(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	dir := laptop.Repository(t, `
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
      - if: always()
        run: echo wrong
  later:
    needs: stubborn
    if: always()
    runs-on: self-hosted
    steps:
      - run: echo wrong`)
	s := laptop.Start(t, laptop.Command(t, dir, "run", "--env", "PIDS="+dir))
	s.Until("] ready")
	s.Interrupt()
	s.Until("] cleaning")
	s.Interrupt()
	if out := s.Finish(130); strings.Contains(out, "] wrong") {
		t.Errorf("a step ran after the second interrupt:\n%s", out)
	}
	if testenv.Alive(testenv.ReadFile(t, dir, "child")) || testenv.Alive(testenv.ReadFile(t, dir, "step")) {
		t.Error("a process outlived the run")
	}
}

func TestNextRunCleansUpAfterAKilledOne(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux can find such processes")
	}
	dir := laptop.Repository(t, `
on: push
jobs:
  doomed:
    runs-on: self-hosted
    steps:
      - run: setsid sleep 600 & echo $! > "$PIDS/child"; echo ready; wait
  next:
    runs-on: self-hosted
    steps:
      - run: "true"`)
	first := laptop.Command(t, dir, "run", "-j", "doomed", "--env", "PIDS="+dir)
	s := laptop.Start(t, first)
	s.Until("] ready")
	s.Kill()

	second := laptop.Command(t, dir, "run", "-j", "next")
	second.Env = first.Env
	laptop.Start(t, second).Finish(0)
	expect.Eventually(t, "the stray process has gone", func() bool { return !testenv.Alive(testenv.ReadFile(t, dir, "child")) })
	home := strings.TrimPrefix(first.Env[len(first.Env)-1], "BATON_HOME=")
	if left, _ := os.ReadDir(filepath.Join(home, "work")); len(left) > 0 {
		t.Errorf("work folders are left: %v", left)
	}
}

func TestSlowReaderHoldsUpNoJobAndLosesNoLine(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	dir := laptop.Repository(t, `
on: push
jobs:
  loud:
    runs-on: self-hosted
    steps:
      - run: seq 200000; touch "$OUT/done"`)
	cmd := laptop.Command(t, dir, "run", "--env", "OUT="+dir)
	out, err := cmd.StdoutPipe()
	expect.NoError(t, err)
	expect.NoError(t, cmd.Start())
	expect.Eventually(t, "the job has ended unread", func() bool { return testenv.Exists(dir, "done") })

	text, err := io.ReadAll(out)
	expect.NoError(t, err)
	expect.NoError(t, cmd.Wait())
	const ownLines = 2 // Baton adds the step's heading and the job's conclusion.
	expect.Equal(t, 200000+ownLines, strings.Count(string(text), "[loud] "))
}

func TestLiveTreeOnATerminal(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	dir := laptop.Repository(t, `
name: Live
on: push
jobs:
  train:
    runs-on: self-hosted
    steps:
      - name: Fit the model
        run: printf "\033]0;title\007epoch 1\n"; sleep 600
  after:
    needs: train
    runs-on: self-hosted
    steps:
      - run: "true"`)
	screen := openTerminal(t, dir, laptop.Command(t, dir).Env, "baton run")
	screen.shows("● train", "● Fit the model", "    epoch 1", "○ after", "1 running, 1 waiting")
	screen.send("C-c")
	screen.shows("⊘ train", "Cancelled by the user", "exit 130")
	if text := screen.text(); strings.Contains(text, "●") {
		t.Errorf("the live tree was not erased:\n%s", text)
	}
}
