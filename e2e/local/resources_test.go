//go:build linux

package local_test

import (
	"baton/internal/sandbox/cgroup"
	"baton/internal/testenv"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/laptop"
	"baton/internal/testenv/sample"
	"fmt"
	"os"
	"path/filepath"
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
      - if: always()
        run: echo tidied
  pretender:
    runs-on: x
    steps:
      - run: exit 137
  sibling:
    runs-on: x
    steps:
      - run: head -c 80M /dev/zero | tail | { sleep 1; wc -c; }`

func expectMemoryKill(s *laptop.Site, args ...string) {
	s.T.Helper()
	testenv.WriteFiles(s.T, s.Dir, sample.Policy(`
defaults:
  cpus: 1
jobs:
  hog:
    memory: 200M
  sibling:
    memory: 1T`))
	s.Expect(1, laptop.Counts{
		"[hog] 1000\n":         1,
		"[hog] tidied\n":       1,
		"[sibling] 83886080\n": 1,
		"error:":               2,
		" of 400 MiB, ":        2,
		"out-of-memory: Step 'Load': The kernel killed a process for memory: the job's limit is 200 MiB, and its peak was ": 1,
	}, append(args, "run", "--memory", "400M", "--report", "r.json")...)
	expect.Queries(s.T, testenv.ReadFile(s.T, s.Dir, "r.json"), map[string]string{
		"join(jobs.*.cause)":                             "out-of-memory,code,",
		"jobs[0].steps[0].usage.memory_limit":            "209715200",
		"jobs[0].steps[0].usage.peak_memory > 200000000": "true",
		"jobs[0].steps[0].usage.cpu_seconds > 0":         "true",
		"jobs[2].steps[0].usage.peak_memory > 80000000 && jobs[2].steps[0].usage.peak_memory < 400000000": "true",
	})
}

func TestAMemoryKillOnTheHost(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	group, err := cgroup.Create(fmt.Sprint("baton-test-", os.Getpid()), 1<<30, 1)
	if err != nil {
		testenv.Absent(t, "cannot limit memory: "+err.Error())
	}
	expect.NoError(t, group.Destroy())

	expectMemoryKill(laptop.NewSite(t, memoryHog))
}

func TestAMemoryKillInAContainer(t *testing.T) {
	testenv.Slow(t)
	expectMemoryKill(laptop.NewDockerSite(t, memoryHog), "-P", "x="+testenv.Image(t), "--agent", testenv.BuildBaton(t))
}

func TestAFullDisk(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := laptop.NewSite(t, `
on: push
jobs:
  fill:
    runs-on: x
    steps:
      - run: head -c 64M /dev/zero > big
      - if: always()
        run: rm big`)
	testenv.MountSmallDisk(t, filepath.Join(s.Home(), "work"))
	s.Expect(1, laptop.Counts{"✗ disk-full: Step 'Run head": 1, "error:": 1}, "run")
}

func TestEightGPUsRunFourJobsOfTwoAndNeverShareOne(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	// A job's child holds a lock for each device until it is killed. The first four jobs wait for each other.
	s := laptop.NewSite(t, `
on: push
jobs:
  train:
    runs-on: gpu
    timeout-minutes: 1
    strategy:
      matrix:
        n: [1, 2, 3, 4, 5, 6, 7, 8]
    steps:
      - run: |
          for id in ${CUDA_VISIBLE_DEVICES/,/ }; do exec {fd}> "$MEET/gpu$id"; flock -n $fd; echo got; done
          setsid sleep 600 > /dev/null 2>&1 &
          until [ "$(ls "$MEET" | wc -l)" = 8 ]; do sleep 0.05; done
  lint:
    runs-on: cpu
    steps:
      - run: echo "sees [${CUDA_VISIBLE_DEVICES-all}] [$TPU_VISIBLE_CHIPS]"
  greedy:
    runs-on: gpu
    steps:
      - run: echo wrong`)
	testenv.Program(t, "flock")
	testenv.WriteFiles(t, s.Dir, sample.Policy(`
labels:
  gpu:
    gpus: 2
jobs:
  greedy:
    gpus: 9
  lint:
    tpus: 1`))
	s.Expect(1, laptop.Counts{
		"] got\n":          16,
		"] sees [] [t0]\n": 1,
		"config: The job needs 9 of this machine's GPUs, of which 8 can be used": 1,
		"1 failed, 9 succeeded": 1,
	}, "run", "--parallel", "10", "--device", "gpu=0,1,2,3,4,5,6,7", "--device", "tpu=t0", "--env", "MEET="+t.TempDir())
}

func TestRunsShareTheGPUsThatNvidiaSMILists(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := laptop.NewSite(t, `
on: push
jobs:
  a:
    runs-on: x
    steps:
      - run: echo "has $CUDA_VISIBLE_DEVICES"; exec sleep $NAP`)
	bin := t.TempDir()
	testenv.WriteFiles(t, bin, map[string]string{"nvidia-smi": `#!/bin/sh
echo '0, GPU-aa, NVIDIA H100 80GB HBM3'
echo '1, GPU-bb, NVIDIA H100 80GB HBM3'`})
	s.Run("chmod", "+x", filepath.Join(bin, "nvidia-smi"))
	s.Env = append(s.Env, "PATH="+bin+":"+os.Getenv("PATH"), "CUDA_VISIBLE_DEVICES=1")
	s.Expect(0, laptop.Counts{"ok      devices  1: NVIDIA H100 80GB HBM3\n": 1}, "doctor")
	first := laptop.Start(t, s.Command("run", "--gpus", "1", "--env", "NAP=600"))
	first.Until("] has GPU-bb")
	second := laptop.Start(t, s.Command("run", "--gpus", "1", "--env", "NAP=0", "--report", "r.json"))
	second.Until("] Waiting for devices that other jobs hold")
	first.Interrupt()
	first.Finish(130)
	second.Finish(0)
	expect.Queries(t, testenv.ReadFile(t, s.Dir, "r.json"), map[string]string{"join(jobs[0].devices)": "gpu:GPU-bb"})
}

func TestAKilledRunsGPUIsGivenOutOnlyWhenItsProcessesAreGone(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := laptop.NewSite(t, `
on: push
jobs:
  a:
    runs-on: x
    steps:
      - run: flock -w 1 "$CARD" sh -c "echo has it; exec sleep $NAP"; echo done`)
	args := []string{"run", "--device", "gpu=0", "--gpus", "1", "--env", "CARD=" + filepath.Join(t.TempDir(), "card"), "--env"}
	first := laptop.Start(t, s.Command(append(args, "NAP=600")...))
	first.Until("] has it")
	second := laptop.Start(t, s.Command(append(args, "NAP=0")...))
	second.Until("] Waiting for devices that other jobs hold")
	first.Kill()
	second.Finish(0)
}

func TestDoctorSaysHowToMendWhatIsMissing(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := laptop.NewSite(t, "", "PATH="+t.TempDir(), "DOCKER_HOST=unix://"+filepath.Join(t.TempDir(), "none"))
	expect.Queries(t, s.Expect(1, nil, "doctor", "--format", "json"), map[string]string{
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
	testenv.Slow(t)
	t.Parallel()
	s := laptop.NewSite(t, `
on: push
jobs:
  train:
    runs-on: x
    steps:
      - run: echo wrong`)
	for flag, message := range map[string]string{
		"--memory=16":        "give a unit",
		"--cpus=-1":          "--cpus must be",
		"--gpus=-1":          "negative",
		"--device=gpu=0,0":   "listed twice",
		"--device=0":         "as in gpu=0,1",
		"--shell-on-failure": "needs a terminal",
	} {
		s.Expect(2, laptop.Counts{message: 1, "wrong": 0}, "run", flag)
	}
	testenv.WriteFiles(t, s.Dir, sample.Policy(`
jobs:
  trian:
    memory: 1G`))
	s.Expect(0, laptop.Counts{"baton.yml:3:3: warning: No workflow here has a job 'trian'; did you mean 'train'?": 1}, "check")
	testenv.WriteFiles(t, s.Dir, sample.Policy(`
jobs:
  train:
    memroy: 1G`))
	s.Expect(2, laptop.Counts{"baton.yml:4:5:": 1, "wrong": 0}, "run")
}
