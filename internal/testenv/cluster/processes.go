//go:build unix

package cluster

import (
	"baton/internal/sandbox/cgroup"
	"baton/internal/testenv"
	"crypto/rand"
)

// RunnerWithin is like Runner, for one that can have only so many processes and threads, those of its host jobs included.
// It also returns the control group that holds them.
func (c *Cluster) RunnerWithin(processes int64, name string, flags ...string) (*Daemon, *cgroup.Group) {
	c.Helper()
	group, err := cgroup.Self().Child("baton-test-"+rand.Text(), cgroup.Limits{Processes: processes})
	if err != nil {
		testenv.Absent(c, "cannot limit the runner's processes: "+err.Error())
	}
	c.Cleanup(func() { _ = group.Destroy() })
	env, args := c.runnerCommand(name, c.URL, append([]string{"--labels", "x"}, flags...))
	d := c.startWithin(group, name, env, args)
	d.Await("ready for jobs")
	return d, group
}
