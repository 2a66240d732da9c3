//go:build unix

package upgrade_test

import (
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/sample"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func TestAReleasedRunnerGoesOnAfterATaskThatItCannotRead(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	c.RunnerToken()
	released := c.As(c.Token)
	released.Baton = releasedBaton(t)
	runner := released.Runner("released", "--slots", "2")
	const waits = `
on: workflow_dispatch
jobs: {a: {runs-on: x, steps: [run: 'echo waiting; until [ -e "$ROOT/go" ]; do sleep 0.05; done']}}`
	calm := c.Add("calm/neighbour", waits, nil)
	neighbour := calm.Dispatch()
	c.Logged(neighbour, "waiting")

	// The release reads JSON to a depth of 100, and a task holds the payload some levels down.
	const depth = 99
	payload := strings.Repeat(`{"a":`, depth) + "1" + strings.Repeat("}", depth)
	testenv.WriteFiles(t, c.Root, map[string]string{"payload.json": payload})
	c.Add("acme/deep", sample.Scripted("repository_dispatch", "true"), nil)
	file := filepath.Join(c.Root, "payload.json")
	for range 3 { // So many failures of its own would put the runner in quarantine.
		var id int64
		_, err := fmt.Sscan(c.Do("dispatch", "acme/deep", "--event", "deep", "--payload", file), &id)
		expect.NoError(t, err)
		expect.Text(t, c.Ended(id).Findings[0].Summary, "cannot read the job")
	}

	c.Touch("go")
	expect.Equal(t, 1, c.Succeeds(neighbour).Jobs[0].Tries)
	c.Succeeds(calm.Dispatch())
	expect.Equal(t, false, runner.Ended())
}
