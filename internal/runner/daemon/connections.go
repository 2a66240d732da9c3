package daemon

import (
	"net"
	"net/http"
	"slices"
	"sync"
)

// maxRelayConnections is far above what the uploads of all jobs use at once.
const maxRelayConnections = 4096

// connectionLimit keeps the jobs' connections to the relay from using up the runner's file descriptors.
// At the limit it closes the connection that has been silent longest, so one job's hoard does not lock out the others.
type connectionLimit struct {
	most int

	mu   sync.Mutex
	open int
	// silent holds the connections on which no request is under way, the longest silent first.
	silent []net.Conn
}

// newConnectionLimit leaves half of the descriptors to the runner. A connection can take two, since it has one to the server.
func newConnectionLimit() *connectionLimit {
	return &connectionLimit{most: int(min(maxDescriptors()/4, maxRelayConnections))}
}

// note implements http.Server.ConnState.
func (c *connectionLimit) note(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.silent = slices.DeleteFunc(c.silent, func(other net.Conn) bool { return other == conn })
	switch state {
	case http.StateNew:
		c.open++
		c.silent = append(c.silent, conn)
		if c.open > c.most {
			_ = c.silent[0].Close() // If all the others are busy, this is the new one.
			c.silent = c.silent[1:]
		}
	case http.StateIdle:
		c.silent = append(c.silent, conn)
	case http.StateClosed, http.StateHijacked:
		c.open--
	case http.StateActive:
	}
}
