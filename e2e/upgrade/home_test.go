//go:build unix

package upgrade_test

import (
	"baton/internal/testenv"
	"baton/internal/testenv/clients"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/laptop"
	"strings"
	"testing"
)

// local has a job that uploads an artifact and keeps a cache, and one that fails if $NUMPY is 9.
const local = `
on: push
jobs:
  build:
    runs-on: x
    steps:
      - run: echo "built with $NUMPY" > wheel
      - uses: $/js
        with:
          script: |
            await artifact.uploadArtifact('wheel', ['wheel'], '.')
            await cache.restoreCache(['wheel'], 'deps') || await cache.saveCache(['wheel'], 'deps')
      - run: echo "@cached $(cat wheel)"
  test:
    needs: build
    runs-on: x
    steps:
      - run: |
          if [ $NUMPY = 9 ]; then
            echo "FAILED a.py::test_a - assert 0"
            exit 1
          fi`

func TestAReleasedHomeOpensWhole(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	program := releasedBaton(t)
	s := clients.NewSite(t, local)
	released := func(wantCode int, command string) string {
		t.Helper()
		cmd := s.Command(strings.Fields(command)...)
		cmd.Path = program
		stdout, stderr, code := testenv.OutputOf(cmd)
		if code != wantCode {
			t.Fatalf("the released baton %s: exit code %d\n%s%s", command, code, stdout, stderr)
		}
		return stdout
	}
	released(0, "run --env NUMPY=1")
	released(1, "run --env NUMPY=9")

	// Today's Baton migrates the home, after which the released one cannot read it.
	before := map[string]string{}
	for _, command := range []string{
		"explain 1 --format json",
		"explain 2 --format json",
		"artifacts list --format json",
		"cache list --format json",
	} {
		before[command] = released(0, command)
	}
	for command, printed := range before {
		expectKept(t, command, printed, s.Expect(0, nil, strings.Fields(command)...))
	}
	s.Expect(0, laptop.Counts{"a.py::test_a failed": 1}, "explain")
	s.Expect(0, nil, "artifacts", "download", "--run", "1", "-D", "out")
	expect.Equal(t, "built with 1\n", testenv.ReadFile(t, s.Dir, "out/wheel/wheel"))

	expect.Queries(t, s.Expect(0, nil, "runs", "--local", "--format", "json"), map[string]string{
		"join(runs.*.id)":         "2,1",
		"join(runs.*.conclusion)": "failure,success",
	})
	s.Expect(0, laptop.Counts{"a.py::test_a failed": 1}, "runs", "view", "--local", "2")
	s.Expect(0, laptop.Counts{"[build] @cached built with 1\n": 1}, "logs", "--local", "1")
	s.Expect(0, laptop.Counts{"[test] FAILED a.py::test_a - assert 0\n": 1}, "logs", "--local", "2")

	ui := s.OpenUI()
	expect.Text(t, ui.Get(ui.Link), `href="/runs/1"`, `href="/runs/2"`)
	expect.Text(t, ui.Get("/runs/1"), "wheel")
	expect.Text(t, ui.Get("/runs/2"), "a.py::test_a", "/runs/2/job/2?line=")
	expect.Text(t, ui.Get("/runs/2/job/2"), "FAILED a.py::test_a - assert 0")

	// A new run takes the next number, and finds the old cache.
	s.Expect(0, laptop.Counts{"] @cached built with 1\n": 1}, "run", "--env", "NUMPY=2", "--report", "r.json")
	expect.Queries(t, testenv.ReadFile(t, s.Dir, "r.json"), map[string]string{"number": "3"})
}
