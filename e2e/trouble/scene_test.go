//go:build unix

package trouble_test

import (
	"baton/internal/testenv/cluster"
	"testing"
)

// serve starts a server under the memory cap, with a healthy repository beside whatever the test adds.
func serve(t *testing.T, flags ...string) (*cluster.Cluster, cluster.Bystander) {
	t.Helper()
	c := cluster.Capped(t)
	c.Serve(flags...)
	return c, c.AddBystander(nil)
}

// restart kills the server, and starts it again.
func restart(c *cluster.Cluster) {
	c.Helper()
	c.Server.Kill()
	c.Serve()
}

func TestTheBystanderPassesUnderTheCapAndAfterARestart(t *testing.T) {
	c, bystander := serve(t)
	bystander.Passes()
	restart(c)
	bystander.Passes()
}
