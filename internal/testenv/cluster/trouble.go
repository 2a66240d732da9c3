//go:build unix

package cluster

import (
	"baton/internal/sandbox/cgroup"
	"baton/internal/testenv"
	"crypto/rand"
	"os/exec"
	"testing"
)

// MemoryCap is all the memory that a server of Capped has, its git processes included.
const MemoryCap = 512 << 20

// Capped marks a test as slow and parallel. It returns a cluster whose servers will run under MemoryCap, and has none yet.
func Capped(t *testing.T) *Cluster {
	t.Helper()
	testenv.Slow(t)
	t.Parallel()
	testenv.Program(t, "git")
	c := Prepare(t, "baton")
	c.memoryCap = MemoryCap
	return c
}

// startServer starts a server, in a control group of its own if the cluster has a cap.
func (c *Cluster) startServer(args []string) *Daemon {
	c.Helper()
	if c.memoryCap == 0 {
		return c.Start("server", nil, args...)
	}
	group, err := cgroup.Create("baton-test-"+rand.Text(), c.memoryCap, 0)
	if err != nil {
		testenv.Absent(c, "cannot cap the server's memory: "+err.Error())
	}
	c.Cleanup(func() {
		if kills := group.MemoryKills(); kills > 0 {
			c.Errorf("the server's memory cap killed %d processes", kills)
		}
		_ = group.Destroy()
	})

	return c.startWithin(group, "server", nil, args)
}

// startWithin is like Start, in a control group.
func (c *Cluster) startWithin(group *cgroup.Group, name string, env, args []string) *Daemon {
	c.Helper()
	// The shell waits until it is in the group, so that Baton knows its limits from its start.
	baton := c.Command(args...)
	shellArgs := append([]string{"-c", `read -r _; exec "$@"`, "sh"}, baton.Args...)
	gated := exec.Command("sh", shellArgs...) //nolint:noctx // As in Command.
	gated.Dir = baton.Dir
	gated.Env = baton.Env
	gate, err := gated.StdinPipe()
	if err != nil {
		c.Fatal(err)
	}
	defer gate.Close()
	d := c.startCommand(name, env, gated)
	if err := group.Add(d.Process.Pid); err != nil {
		c.Fatal(err)
	}
	return d
}

// Bystander is a healthy repository with a runner of its own. Trouble elsewhere must not reach it.
type Bystander struct{ *Repository }

// AddBystander adds the repository "calm/bystander", and starts its runner, which has only the label "calm".
// The files are more files of the repository.
func (c *Cluster) AddBystander(files map[string]string) Bystander {
	c.Helper()
	const workflow = "on: workflow_dispatch\njobs: {calm: {runs-on: calm, steps: [run: echo calm]}}\n"
	repository := c.Add("calm/bystander", workflow, files)
	c.startRunner("calm", c.URL, "--labels", "calm").Await("ready for jobs")
	return Bystander{repository}
}

// Passes starts a run, and ends the test unless its job succeeds at its first try.
func (b Bystander) Passes() {
	b.Helper()
	if job := b.Succeeds(b.Dispatch()).Jobs[0]; job.Tries != 1 {
		b.Fatalf("the bystander's job took %d tries", job.Tries)
	}
}
