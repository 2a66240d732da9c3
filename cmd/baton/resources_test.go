//go:build linux

package main

import (
	"baton/internal/sandbox/cgroup"
	"baton/internal/testenv"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

const memoryHog = `
on: push
jobs:
  hog:
    runs-on: x
    steps:
      - name: Load
        run: seq 1000; head -c 600M /dev/zero | tail
      - {if: always(), run: echo tidied}
  pretender: {runs-on: x, steps: [run: exit 137]}
  sibling: {runs-on: x, steps: [run: 'head -c 80M /dev/zero | tail | { sleep 1; wc -c; }']}
`

func expectMemoryKill(s *site, args ...string) {
	s.Helper()
	testenv.WriteFiles(s, s.dir, map[string]string{".github/baton.yml": "defaults: {cpus: 1}\njobs: {hog: {memory: 200M}, sibling: {memory: 1T}}"})
	s.expect(1, map[string]int{
		"[hog] 1000\n":         1,
		"[hog] tidied\n":       1,
		"[sibling] 83886080\n": 1,
		"error:":               2,
		" of 400 MiB, ":        2,
		"out-of-memory: Step 'Load': The kernel killed a process for memory: the job's limit is 200 MiB, and its peak was ": 1,
	}, append(args, "run", "--memory", "400M", "--report", "r.json")...)
	expectQueries(s.T, readFile(s.T, s.dir, "r.json"), map[string]string{
		"join(jobs.*.cause)":                             "out-of-memory,code,",
		"jobs[0].steps[0].usage.memory_limit":            "209715200",
		"jobs[0].steps[0].usage.peak_memory > 200000000": "true",
		"jobs[0].steps[0].usage.cpu_seconds > 0":         "true",
		"jobs[2].steps[0].usage.peak_memory > 80000000 && jobs[2].steps[0].usage.peak_memory < 400000000": "true",
	})
}

func TestAMemoryKillOnTheHost(t *testing.T) {
	t.Parallel()
	group, err := cgroup.Create(fmt.Sprint("baton-test-", os.Getpid()), 1<<30, 1)
	if err == nil {
		err = group.Destroy()
	}
	if err != nil {
		testenv.Absent(t, err.Error())
	}
	expectMemoryKill(newSite(t, memoryHog))
}

func TestAMemoryKillInAContainer(t *testing.T) {
	expectMemoryKill(dockerSite(t, memoryHog), "-P", "x="+testenv.Image(t), "--agent", testenv.BuildBaton(t))
}

func TestAFullDisk(t *testing.T) {
	t.Parallel()
	s := newSite(t, "{on: push, jobs: {fill: {runs-on: x, steps: [run: head -c 64M /dev/zero > big, {if: always(), run: rm big}]}}}")
	work := filepath.Join(s.home(), "work")
	testenv.WriteFiles(t, work, map[string]string{"mount-point": ""})
	if err := syscall.Mount("tmpfs", work, "tmpfs", 0, "size=16m"); err != nil {
		testenv.Absent(t, "cannot mount a small disk: "+err.Error())
	}
	t.Cleanup(func() { _ = syscall.Unmount(work, syscall.MNT_DETACH) })
	s.expect(1, map[string]int{"✗ disk-full: Step 'Run head": 1, "error:": 1}, "run")
}

func TestEightGPUsRunFourJobsOfTwoAndNeverShareOne(t *testing.T) {
	t.Parallel()
	// A job's child holds a lock for each device until it is killed. The first four jobs wait for each other.
	s := newSite(t, `
on: push
jobs:
  train:
    runs-on: gpu
    timeout-minutes: 1
    strategy: {matrix: {n: [1, 2, 3, 4, 5, 6, 7, 8]}}
    steps:
      - run: |
          for id in ${CUDA_VISIBLE_DEVICES/,/ }; do exec {fd}> "$MEET/gpu$id"; flock -n $fd; echo got; done
          setsid sleep 600 > /dev/null 2>&1 &
          until [ "$(ls "$MEET" | wc -l)" = 8 ]; do sleep 0.05; done
  lint: {runs-on: cpu, steps: [run: 'echo "sees [${CUDA_VISIBLE_DEVICES-all}] [$TPU_VISIBLE_CHIPS]"']}
  greedy: {runs-on: gpu, steps: [run: echo wrong]}
`)
	testenv.Program(t, "flock")
	testenv.WriteFiles(t, s.dir, map[string]string{".github/baton.yml": "labels: {gpu: {gpus: 2}}\njobs: {greedy: {gpus: 9}, lint: {tpus: 1}}"})
	s.expect(1, map[string]int{
		"] got\n":          16,
		"] sees [] [t0]\n": 1,
		"config: The job needs 9 of this machine's GPUs, of which 8 can be used": 1,
		"1 failed, 9 succeeded": 1,
	}, "run", "--parallel", "10", "--device", "gpu=0,1,2,3,4,5,6,7", "--device", "tpu=t0", "--env", "MEET="+t.TempDir())
}

func TestRunsShareTheGPUsThatNvidiaSMILists(t *testing.T) {
	t.Parallel()
	s := newSite(t, `{on: push, jobs: {a: {runs-on: x, steps: [run: 'echo "has $CUDA_VISIBLE_DEVICES"; exec sleep $NAP']}}}`)
	bin := t.TempDir()
	testenv.WriteFiles(t, bin, map[string]string{"nvidia-smi": "#!/bin/sh\necho '0, GPU-aa, NVIDIA H100 80GB HBM3'; echo '1, GPU-bb, NVIDIA H100 80GB HBM3'"})
	s.run("chmod", "+x", filepath.Join(bin, "nvidia-smi"))
	s.env = append(s.env, "PATH="+bin+":"+os.Getenv("PATH"), "CUDA_VISIBLE_DEVICES=1")
	s.expect(0, map[string]int{"ok      devices  1: NVIDIA H100 80GB HBM3\n": 1}, "doctor")
	first := start(t, s.command("run", "--gpus", "1", "--env", "NAP=600"))
	first.until("] has GPU-bb")
	second := start(t, s.command("run", "--gpus", "1", "--env", "NAP=0", "--report", "r.json"))
	second.until("] Waiting for devices that other jobs hold")
	first.interrupt()
	first.finish(130)
	second.finish(0)
	expectQueries(t, readFile(t, s.dir, "r.json"), map[string]string{"join(jobs[0].devices)": "gpu:GPU-bb"})
}

func TestAKilledRunsGPUIsGivenOutOnlyWhenItsProcessesAreGone(t *testing.T) {
	t.Parallel()
	s := newSite(t, `{on: push, jobs: {a: {runs-on: x, steps: [run: 'flock -w 1 "$CARD" sh -c "echo has it; exec sleep $NAP"; echo done']}}}`)
	args := []string{"run", "--device", "gpu=0", "--gpus", "1", "--env", "CARD=" + filepath.Join(t.TempDir(), "card"), "--env"}
	first := start(t, s.command(append(args, "NAP=600")...))
	first.until("] has it")
	second := start(t, s.command(append(args, "NAP=0")...))
	second.until("] Waiting for devices that other jobs hold")
	if err := first.cmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	first.finish(-1)
	second.finish(0)
}

func TestDoctorSaysHowToMendWhatIsMissing(t *testing.T) {
	t.Parallel()
	s := newSite(t, "", "PATH="+t.TempDir(), "DOCKER_HOST=unix://"+filepath.Join(t.TempDir(), "none"))
	expectQueries(t, s.expect(1, nil, "doctor", "--format", "json"), map[string]string{
		"join(checks.*.name)":                          "git,node,engine,agent,cgroups,devices,disk,shell",
		"checks[0].status":                             "broken",
		"checks[0].advice":                             "install git",
		"checks[1].status":                             "absent",
		"startsWith(checks[2].advice, 'start Docker')": "true",
		"checks[6].status":                             "ok",
		"checks[7].advice":                             "install bash",
	})
}

func TestBadLimitsAreRefusedBeforeAnyJob(t *testing.T) {
	t.Parallel()
	s := newSite(t, "{on: push, jobs: {train: {runs-on: x, steps: [run: echo wrong]}}}")
	for flag, message := range map[string]string{
		"--memory=16":        "give a unit",
		"--cpus=-1":          "--cpus must be",
		"--gpus=-1":          "negative",
		"--device=gpu=0,0":   "listed twice",
		"--device=0":         "as in gpu=0,1",
		"--shell-on-failure": "needs a terminal",
	} {
		s.expect(2, map[string]int{message: 1, "wrong": 0}, "run", flag)
	}
	testenv.WriteFiles(t, s.dir, map[string]string{".github/baton.yml": "jobs:\n  trian: {memory: 1G}"})
	s.expect(0, map[string]int{"baton.yml:2:3: warning: No workflow here has a job 'trian'; did you mean 'train'?": 1}, "check")
	testenv.WriteFiles(t, s.dir, map[string]string{".github/baton.yml": "jobs:\n  train: {memroy: 1G}"})
	s.expect(2, map[string]int{"baton.yml:2:11:": 1, "wrong": 0}, "run")
}

const mendable = `
on: push
jobs:
  test:
    runs-on: x
    steps:
      - run: mkdir sub
      - {name: Fit, working-directory: sub, env: {RATE: fast}, run: 'echo attempt; test -e mended'}
      - {name: Score, run: exit 3}
`

func debugAndRetry(s *site, flags string) {
	s.Helper()
	screen := openTerminal(s.T, s.dir, s.env, "baton run --shell-on-failure "+flags)
	screen.shows("Step 'Fit' of test failed", "sub# ")
	screen.send(`sh -c 'echo nap"ping"; exec sleep 600'`, "Enter")
	screen.shows("napping")
	screen.send("C-c")
	screen.shows("^C\nsub#")
	screen.send(`echo "$RATE in ${PWD##*/}"; touch mended; exit`, "Enter")
	screen.shows("fast in sub", "[r]etry")
	screen.send("r", "Enter")
	screen.shows("Step 'Score' of test failed")
	eventually(s.T, "the second shell starts", func() bool {
		return strings.HasSuffix(strings.TrimSpace(screen.text()), "#")
	})
	screen.send("sleep 600 & echo $! > $PID_FILE; kill -9 $$", "Enter")
	eventually(s.T, "Baton asks again", func() bool { return strings.Count(screen.text(), "[r]etry") == 2 })
	screen.send("g", "Enter")
	screen.shows("Step 'Fit' failed, and was run again", "code (likely): Step 'Score' failed with exit code 3", "exit 1")
}

func TestTheDebugShellOnTheHost(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	testenv.WriteFiles(t, home, map[string]string{".bashrc": `PS1='\W# '`})
	debugAndRetry(newSite(t, mendable, "HOME="+home), "--env PID_FILE="+filepath.Join(home, "pid"))
	if alive(readFile(t, home, "pid")) {
		t.Error("what the shell started outlived the run")
	}
}

func TestTheDebugShellInAContainer(t *testing.T) {
	debugAndRetry(dockerSite(t, strings.Replace(mendable, "mkdir sub", `mkdir sub; echo "PS1='\W# '" > ~/.bashrc`, 1)), "--env PID_FILE=pid -P x="+testenv.Image(t))
}
