//go:build linux

package local_test

import (
	"baton/internal/testenv"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/laptop"
	"path/filepath"
	"strings"
	"testing"
)

const mendable = `
on: push
jobs:
  test:
    runs-on: x
    steps:
      - run: mkdir sub
      - name: Fit
        working-directory: sub
        env:
          RATE: fast
        run: echo attempt; test -e mended
      - name: Score
        run: exit 3`

// debugAndRetry mends the first failing step of mendable in the debug shell and retries it, and gives up on the second.
func debugAndRetry(s *laptop.Site, flags string) {
	s.T.Helper()
	screen := openTerminal(s.T, s.Dir, s.Env, "baton run --shell-on-failure "+flags)
	screen.shows("Step 'Fit' of test failed", "sub# ")
	screen.send(`sh -c 'echo nap"ping"; exec sleep 600'`, "Enter")
	screen.shows("napping")
	screen.send("C-c")
	screen.shows("^C\nsub#")
	screen.send(`echo "$RATE in ${PWD##*/}"; touch mended; exit`, "Enter")
	screen.shows("fast in sub", "[r]etry")
	screen.send("r", "Enter")
	screen.shows("Step 'Score' of test failed")
	expect.Eventually(s.T, "the second shell starts", func() bool {
		return strings.HasSuffix(strings.TrimSpace(screen.text()), "#")
	})
	screen.send("sleep 600 & echo $! > $PID_FILE; kill -9 $$", "Enter")
	expect.Eventually(s.T, "Baton asks again", func() bool { return strings.Count(screen.text(), "[r]etry") == 2 })
	screen.send("g", "Enter")
	screen.shows("Step 'Fit' failed, and was run again", "code (likely): Step 'Score' failed with exit code 3", "exit 1")
}

func TestTheDebugShellOnTheHost(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	home := t.TempDir()
	testenv.WriteFiles(t, home, map[string]string{".bashrc": `PS1='\W# '`})
	debugAndRetry(laptop.NewSite(t, mendable, "HOME="+home), "--env PID_FILE="+filepath.Join(home, "pid"))
	if testenv.Alive(testenv.ReadFile(t, home, "pid")) {
		t.Error("what the shell started outlived the run")
	}
}

func TestTheDebugShellInAContainer(t *testing.T) {
	testenv.Slow(t)
	workflow := strings.Replace(mendable, "mkdir sub", `mkdir sub; echo "PS1='\W# '" > ~/.bashrc`, 1)
	debugAndRetry(laptop.NewDockerSite(t, workflow), "--env PID_FILE=pid -P x="+testenv.Image(t))
}
