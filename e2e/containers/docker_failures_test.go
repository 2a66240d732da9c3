//go:build linux

package containers_test

import (
	"baton/internal/testenv"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/laptop"
	"baton/internal/testenv/sample"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
)

// cuttingProxy stands before the engine, and cuts each connection once it has brought limit bytes.
func cuttingProxy(t *testing.T, limit int64) (host string, cuts *atomic.Int64) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	expect.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	cuts = new(atomic.Int64)
	relay := func(client net.Conn) {
		defer client.Close()
		engine, err := new(net.Dialer).DialContext(t.Context(), "unix", strings.TrimPrefix(os.Getenv("DOCKER_HOST"), "unix://"))
		if err != nil {
			return
		}
		defer engine.Close()
		go func() {
			_, _ = io.Copy(engine, client)
			_ = engine.Close()
		}()
		if _, err := io.CopyN(client, engine, limit); err == nil {
			cuts.Add(1)
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relay(client)
		}
	}()
	return "tcp://" + listener.Addr().String(), cuts
}

func TestASlowAgentAndCutConnectionsCostNoLine(t *testing.T) {
	testenv.Slow(t)
	s := laptop.NewDockerSite(t, `
on: push
jobs:
  test:
    runs-on: x
    container:
      image: IMAGE
      volumes: ["${{ vars.AGENT }}:/real:ro"]
    steps:
      - name: Count
        run: |
          echo once >> runs
          for i in $(seq 0 39); do seq $((i * 5000 + 1)) $((i * 5000 + 5000)); sleep 0.02; done
      - run: cat runs`)
	testenv.WriteFiles(t, s.Dir, map[string]string{"slow.c": sample.SlowAgent})
	s.Run(testenv.Program(t, "musl-gcc"), "-static", "-o", "slow", "slow.c")
	host, cuts := cuttingProxy(t, 200_000)
	cmd := s.Command("run", "--agent", filepath.Join(s.Dir, "slow"), "--var", "AGENT="+testenv.BuildBaton(t))
	cmd.Env = append(cmd.Environ(), "DOCKER_HOST="+host)
	out := laptop.Start(t, cmd).Finish(0)
	var want strings.Builder
	for i := range 200_000 {
		fmt.Fprintf(&want, "[test] %d\n", i+1)
	}
	want.WriteString("[test] ▶ Run cat runs\n[test] once\n[test] ✓")
	isWhole := strings.Contains(out, "[test] ▶ Count\n"+want.String())
	if !isWhole || strings.Contains(out, "warning") || cuts.Load() < 5 {
		end := out[max(len(out)-600, 0):]
		t.Errorf("after %d cuts there are %d lines, ending in:\n%s", cuts.Load(), strings.Count(out, "\n"), end)
	}
}

// sleeper has a container and a service that both hold a secret, and a step that sleeps until it gets a signal.
const sleeper = `
on: push
jobs:
  test:
    runs-on: x
    container:
      image: IMAGE
      env:
        IN_CONTAINER: ${{ secrets.TOKEN }}
    services:
      db:
        image: IMAGE
        command: sleep 600
        env:
          IN_SERVICE: ${{ secrets.TOKEN }}
    steps:
      - env:
          IN_STEP: ${{ secrets.TOKEN }}
        continue-on-error: true
        run: |
          trap 'echo trapped; exit 7' TERM INT
          sh -c 'echo "$IN_CONTAINER $IN_STEP ready"; exec sleep 600'
      - if: always()
        run: echo tidied`

func startSleeper(s *laptop.Site, secret string) *laptop.Session {
	s.T.Helper()
	cmd := s.Command("run", "-s", "TOKEN", "--report", "r.json")
	cmd.Env = append(cmd.Environ(), "TOKEN="+secret)
	running := laptop.Start(s.T, cmd)
	running.Until("] *** *** ready")
	return running
}

func TestCancellingRunsTrapsInAContainerThatShowsNoSecret(t *testing.T) {
	testenv.Slow(t)
	s := laptop.NewDockerSite(t, sleeper)
	const secret = "hf_onlyThisTestKnows"
	running := startSleeper(s, secret)
	containers := strings.Fields(s.Owned("ps", "-q"))
	visible := s.Run("docker", append([]string{"inspect"}, containers...)...)
	commandLines, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range commandLines {
		data, _ := os.ReadFile(file) // The process may have ended.
		visible += string(data)
	}
	if len(containers) != 2 || !strings.Contains(visible, "sleep\x00600") || strings.Contains(visible, secret) {
		t.Errorf("of %d containers, this can be seen:\n%s", len(containers), visible)
	}
	running.Interrupt()
	running.Until("] trapped")
	running.Until("] tidied")
	running.Finish(130)
}

func TestAKilledContainerIsTheExecutorsFault(t *testing.T) {
	testenv.Slow(t)
	s := laptop.NewDockerSite(t, sleeper)
	running := startSleeper(s, "a secret value")
	s.Run("docker", "kill", s.Owned("ps", "-q", "--filter", "volume=/__w"))
	if out := running.Finish(1); strings.Count(out, "error:") != 1 {
		t.Errorf("not one error:\n%s", out)
	}
	expect.Queries(t, testenv.ReadFile(t, s.Dir, "r.json"), map[string]string{
		"join(findings.*.cause)":           "executor",
		"join(jobs[0].steps.*.conclusion)": "failure,skipped",
		"jobs[0].fault.message":            "The container stopped while the job ran, with exit code 137",
	})
}

func TestTheNextRunRemovesWhatAKilledBatonLeft(t *testing.T) {
	testenv.Slow(t)
	s := laptop.NewDockerSite(t, sleeper)
	running := startSleeper(s, "a secret value")
	running.Kill()
	if s.Owned("ps", "-aq") == "" {
		t.Fatal("there is nothing to clean up")
	}
	testenv.WriteFiles(t, s.Dir, map[string]string{".github/workflows/ci.yml": `
on: push
jobs:
  a:
    runs-on: x
    steps:
      - run: 'true'`})
	s.Expect(0, nil, "run")
}

func TestAContainerThatCannotAnswerDoesNotHoldUpTheRun(t *testing.T) {
	testenv.Slow(t)
	for _, command := range []string{"pause", "restart --time 0"} {
		t.Run(command, func(t *testing.T) {
			s := laptop.NewDockerSite(t, strings.Replace(sleeper, "continue-on-error: true", "", 1))
			running := startSleeper(s, "a secret value")
			s.Run("docker", append(strings.Fields(command), s.Owned("ps", "-q", "--filter", "volume=/__w"))...)
			if command != "pause" {
				running.Finish(1)
				expect.Queries(t, testenv.ReadFile(t, s.Dir, "r.json"), map[string]string{"join(findings.*.cause)": "executor"})
				return
			}
			running.Signal(syscall.SIGQUIT)
			running.Finish(130)
		})
	}
}

func TestAContainerThatDiesOfMemoryAfterSurvivingAKill(t *testing.T) {
	testenv.Slow(t)
	// The kernel counts half the limit against each process of a step, which must outweigh the agent's mapped program.
	s := laptop.NewDockerSite(t, `
on: push
jobs:
  test:
    runs-on: x
    container:
      image: IMAGE
      options: --memory 192m --tmpfs /tmp/m
    steps:
      - continue-on-error: true
        run: for i in $(seq 60); do head -c 8M /dev/zero | tail | sleep 2 & done; wait; exit 1
      - run: |
          echo 0 > /proc/$$/oom_score_adj
          echo 1000 > /proc/1/oom_score_adj
          echo lives
          exec head -c 1G /dev/zero > /tmp/m/f`)
	s.Expect(1, laptop.Counts{
		"] lives\n":         1,
		"✗ out-of-memory: ": 1,
		"killed the whole container for memory, at its limit of 192 MiB\n": 2,
	}, "run", "--agent", testenv.BuildBaton(t))
}
