//go:build unix

package bench

import (
	"baton/internal/testenv"
	"baton/internal/testenv/expect"
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// contender is one way to do a piece of work.
type contender struct {
	name string
	argv []string
}

// race runs the contenders in turn, and reports their medians. The first is Baton, whose time is also reported as
// a multiple of the second's. With -short, the contenders that only show how Baton scales are left out.
func (bed *bed) race(contenders ...contender) {
	b := bed.b
	b.Helper()
	contenders = slices.DeleteFunc(contenders, func(c contender) bool {
		return testing.Short() && strings.HasPrefix(c.name, "baton-")
	})
	times := map[string][]time.Duration{}
	peak := 0.0
	for b.Loop() {
		for i, c := range contenders {
			took, used := bed.time(c.argv[0], c.argv[1:]...)
			times[c.name] = append(times[c.name], took)
			if i == 0 {
				peak = max(peak, used)
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(peak, "peak-MB")
	b.ReportMetric(median(times["baton"])/median(times[contenders[1].name]), "times-"+contenders[1].name)
	for name, all := range times {
		b.ReportMetric(median(all), name+"-ms")
	}
}

func bash(script string) contender { return contender{"bash", []string{"bash", "-c", script}} }

// raceWorkflow has Baton, act and the baseline do some work. Baton also does it with 100 secrets, and ten times as much of it.
func raceWorkflow(b *testing.B, baseline *contender, jobs func(size int) string, flags ...string) {
	bed := newBed(b, header+jobs(1))
	act := testenv.Program(b, "act")
	secrets := ""
	for i := range 100 {
		secrets += fmt.Sprintf("SECRET_%d=%x\n", i, fmt.Sprint(7919*(i+1), "-token"))
	}
	// A job is given only the secrets that it names.
	testenv.WriteFiles(b, bed.dir, map[string]string{
		"secrets":       secrets,
		"secretive.yml": "env: {ALL: '${{ toJSON(secrets) }}'}\n" + header + jobs(1),
		"tenfold.yml":   header + jobs(10),
	})
	// Without Node on PATH, act is at its fastest.
	path := b.TempDir()
	for name := range strings.FieldsSeq("bash sh git cat seq xargs") {
		if err := os.Symlink(testenv.Program(b, name), filepath.Join(path, name)); err != nil {
			b.Fatal(err)
		}
	}
	for name, value := range map[string]string{
		"PATH":                      path,
		"HOME":                      b.TempDir(),
		"XDG_CACHE_HOME":            b.TempDir(),
		"ACT_DISABLE_VERSION_CHECK": "1",
	} {
		b.Setenv(name, value)
	}
	run := slices.Clip(append([]string{bed.baton, "run", "--parallel", "4"}, flags...))
	actFlags := []string{"--platform", "self-hosted=-self-hosted", "--concurrent-jobs", "4", "--pull=false", "--no-cache-server"}
	contenders := []contender{
		{"baton", run},
		{"act", slices.Concat([]string{act}, actFlags, flags)},
		{"baton-100-secrets", append(run, "-W", "secretive.yml", "--secret-file", "secrets")},
		{"baton-tenfold", append(run, "-W", "tenfold.yml")},
	}
	if baseline != nil {
		contenders = slices.Insert(contenders, 1, *baseline)
	}
	bed.race(contenders...)
}

func trivial(n int) []string { return slices.Repeat([]string{"echo ok"}, n) }

// BenchmarkTargets needs a machine, or the test bed's namespace, with no network for act to find.
func BenchmarkTargets(b *testing.B) {
	image := testenv.Image(b)
	b.Run("one-step", func(b *testing.B) {
		raceWorkflow(b, new(bash("bash -e step.sh")), func(size int) string { return job("one", "", trivial(size)...) })
	})
	b.Run("200-steps", func(b *testing.B) {
		raceWorkflow(b, new(bash("for i in {1..200}; do bash -e step.sh; done")), func(size int) string {
			return job("steps", "", trivial(200*size)...)
		})
	})
	b.Run("256-legs", func(b *testing.B) {
		const sixteen = "[1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16]"
		raceWorkflow(b, new(bash("seq 256 | xargs -P4 -n1 bash -e step.sh")), func(size int) (jobs string) {
			for i := range size { // A matrix can have no more than 256 legs.
				jobs += job(fmt.Sprint("legs", i), "    strategy: {matrix: {a: "+sixteen+", b: "+sixteen+"}}\n", "echo ok")
			}
			return jobs
		})
	})
	b.Run("50-job-chain", func(b *testing.B) {
		raceWorkflow(b, new(bash("for i in {1..50}; do bash -e step.sh; done")), func(size int) string {
			jobs := job("j0", "", "echo ok")
			for i := 1; i < 50*size; i++ {
				jobs += job(fmt.Sprint("j", i), fmt.Sprintf("    needs: j%d\n", i-1), "echo ok")
			}
			return jobs
		})
	})
	b.Run("300k-lines", func(b *testing.B) {
		path := writeLines(b, 300_000)
		raceWorkflow(b, new(bash("cat "+path+" | cat")), func(size int) string {
			return job("log", "", "cat"+strings.Repeat(" "+path, size))
		}, "-s", "TOKEN=hf_Zk3vQ9xWm27LpTa8RbYc")
	})
	b.Run("50-container-steps", func(b *testing.B) {
		raceWorkflow(b, nil, func(size int) string {
			return job("steps", "    container: "+image+"\n", trivial(scaled(50)*size)...)
		})
	})
	b.Run("corpus", raceCheck)
	b.Run("16-checkouts", raceCheckouts)
}

// writeLines writes a file of lines of 100 bytes, and holds none of them in memory.
// On Linux a child's peak is never reported below that of the process that forked it.
func writeLines(b *testing.B, count int) string {
	file, err := os.Create(filepath.Join(b.TempDir(), "lines.txt"))
	if err != nil {
		b.Fatal(err)
	}
	lines := bufio.NewWriter(file)
	for i := range count {
		fmt.Fprintf(lines, "%-99s\n", trainingLine(i))
	}
	expect.NoError(b, lines.Flush())
	expect.NoError(b, file.Close())
	return file.Name()
}

// raceCheck gives actionlint the workflows, and Baton the actions too. Each finds mistakes, and so exits with 1.
func raceCheck(b *testing.B) {
	bed := newBed(b, "")
	corpus := testenv.Shared(b, "corpus")
	bed.time("bash", "-c", `for i in {0..9}; do mkdir -p copies; cp -rL "$0" copies/$i; done; rm -rf .git .github`, corpus)
	finds := func(name, script, program string) contender {
		return contender{name, []string{"bash", "-c", script + " 2>&1; test $? = 1", program}}
	}
	bed.race(finds("baton", `"$0" check copies/0`, bed.baton),
		finds("actionlint", `"$0" -shellcheck= -pyflakes= copies/0/*/.github/workflows/*`, testenv.Program(b, "actionlint")),
		finds("baton-tenfold", `"$0" check copies`, bed.baton))
}

// raceCheckouts clones as a runner would from a server, only with no network in between.
func raceCheckouts(b *testing.B) {
	bed := newBed(b, `
on: push
jobs:
  a:
    runs-on: x
    strategy:
      matrix:
        a: [1, 2, 3, 4]
        b: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v5`)
	for i := range scaled(50_000) {
		text := strings.Repeat(fmt.Sprintf("def f%d(x): return x * %d\n", i, i*7919), 80)
		testenv.WriteFiles(b, bed.dir, map[string]string{fmt.Sprintf("src/%d/%d/file%d.py", i/1000, i/20, i): text})
	}
	bed.time("git", "add", ".")
	bed.time("git", "-c", "user.name=b", "-c", "user.email=b@localhost", "-c", "gc.auto=0", "commit", "-qm", "files")
	bed.time("git", "repack", "-adq")

	const clones = `seq 16 | xargs -P4 -I{} sh -c 'git clone -q --depth 1 "file://$PWD" "$0/{}" && rm -rf "$0/{}"' "$0"`
	bed.race(
		contender{"baton", []string{bed.baton, "run", "--parallel", "4"}},
		contender{"clones", []string{"bash", "-c", clones, b.TempDir()}},
	)
}
