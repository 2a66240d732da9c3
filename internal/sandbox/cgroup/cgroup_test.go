//go:build linux

package cgroup_test

import (
	"baton/internal/sandbox/cgroup"
	"baton/internal/testenv"
	"os"
	"path/filepath"
	"strconv"
	"testing"
)

// A folder stands in for version 2's file system, so this shows which files are used and not what the kernel does.
func TestVersion2InALaidOutFolder(t *testing.T) {
	root := t.TempDir()
	pid := strconv.Itoa(os.Getpid())
	const scope = "sys/fs/cgroup/user.slice/run.scope/"
	testenv.WriteFiles(t, root, map[string]string{
		"proc/self/cgroup":     "0::/user.slice/run.scope\n",
		"proc/self/mountinfo":  "35 24 0:30 / /sys/fs/cgroup rw,nosuid shared:9 - cgroup2 cgroup2 rw,nsdelegate\n",
		scope + "cgroup.procs": pid + "\n",
		scope + "cgroup.type":  "domain\n",
	})
	job, err := cgroup.Find(root).Child("job", cgroup.Limits{Memory: 1 << 30, CPUs: 1.5})
	if err != nil {
		t.Fatal(err)
	}
	if err := job.Add(4242); err != nil {
		t.Fatal(err)
	}
	for file, want := range map[string]string{
		"baton-self/cgroup.procs": pid,
		"cgroup.subtree_control":  "+memory +cpu",
		"job/cgroup.procs":        "4242",
		"job/memory.max":          "1073741824",
		"job/memory.swap.max":     "0",
		"job/cpu.max":             "150000 100000",
	} {
		if got, err := os.ReadFile(filepath.Join(root, scope, file)); string(got) != want {
			t.Errorf("%s holds %q, want %q (%v)", file, got, want, err)
		}
	}
	testenv.WriteFiles(t, filepath.Join(root, scope, "job"), map[string]string{
		"memory.events": "low 0\nhigh 0\nmax 31\noom 5\noom_kill 2\noom_group_kill 0\n",
		"memory.stat":   "anon 1000\nfile 50000\nshmem 200\nanon_thp 7\n",
		"memory.peak":   "60000\n",
	})
	got := [...]int64{int64(job.Version()), job.MemoryKills(), job.MemoryInUse(), job.MemoryPeak(), job.MemoryLimit()}
	if want := [...]int64{2, 2, 1200, 60000, 1 << 30}; got != want {
		t.Errorf("version, kills, use, peak and limit are %v, want %v", got, want)
	}
	testenv.WriteFiles(t, filepath.Join(root, scope, "job"), map[string]string{"memory.max": "max\n"})
	if limit := job.MemoryLimit(); limit != 0 {
		t.Errorf("no limit reads as %d", limit)
	}
}

func TestASystemWithoutGroupsMeasuresNothingAndSaysItCannotLimit(t *testing.T) {
	none := cgroup.Find(t.TempDir())
	if _, err := none.Child("job", cgroup.Limits{Memory: 1 << 30}); err == nil || none.MemoryKills() != 0 {
		t.Errorf("got %v", err)
	}
}

func TestProcessesArePooledInVersion2(t *testing.T) {
	root := t.TempDir()
	const service = "sys/fs/cgroup/system.slice/baton.service/"
	testenv.WriteFiles(t, root, map[string]string{
		"proc/self/cgroup":          "0::/system.slice/baton.service/baton-self\n",
		"proc/self/mountinfo":       "35 24 0:30 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n",
		service + "cgroup.procs":    "",
		service + "pids.max":        "max\n",
		service + "../cgroup.procs": "",
		service + "../pids.max":     "4915\n",
	})
	own := cgroup.Find(root)
	job, err := own.Child("job", cgroup.Limits{Processes: 100, PooledProcesses: 300})
	if err != nil {
		t.Fatal(err)
	}
	for file, want := range map[string]string{
		"cgroup.subtree_control":            "+pids",
		"baton-jobs/cgroup.subtree_control": "+pids",
		"baton-jobs/pids.max":               "300",
		"baton-jobs/job/pids.max":           "100",
	} {
		if got := testenv.ReadFile(t, root, service, file); got != want {
			t.Errorf("%s holds %q, want %q", file, got, want)
		}
	}
	testenv.WriteFiles(t, filepath.Join(root, service, "baton-jobs"), map[string]string{
		"pids.current":    "299\n",
		"job/pids.events": "max 3\n",
	})
	if own.ProcessCeiling() != 4915 || job.RefusedForks() != 3 || !job.PoolIsFull() || job.AccountsMemory() {
		t.Errorf("the ceiling is %d, with %d refusals; full: %v", own.ProcessCeiling(), job.RefusedForks(), job.PoolIsFull())
	}
}
