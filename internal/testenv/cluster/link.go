//go:build unix

package cluster

import (
	"io"
	"net"
	"slices"
	"strings"
	"sync"
)

// Link is a way to the server that a test can break.
type Link struct {
	URL string

	mu   sync.Mutex
	down bool
	open map[net.Conn]bool
}

// Link starts a link to the server. Given other servers, it takes them in turn as a load balancer does,
// and passes over one that is down.
func (c *Cluster) Link(others ...*Cluster) *Link {
	c.Helper()
	listener, err := new(net.ListenConfig).Listen(c.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		c.Fatal(err)
	}
	l := &Link{URL: "http://" + listener.Addr().String(), open: map[net.Conn]bool{}}
	var targets []string
	for _, server := range append(others, c) {
		targets = append(targets, strings.TrimPrefix(server.URL, "http://"))
	}
	var working sync.WaitGroup
	c.Cleanup(func() {
		_ = listener.Close()
		l.Break(true)
		working.Wait()
	})
	working.Go(func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			turn := slices.Concat(targets[1:], targets[:1])
			targets = turn
			working.Go(func() { l.relay(near, turn) })
		}
	})
	return l
}

// relay joins a connection to the first of the targets that answers, until either side closes.
func (l *Link) relay(near net.Conn, targets []string) {
	defer near.Close()
	far, err := net.Dial("tcp", targets[0]) //nolint:noctx // it serves the runners' clean-up too
	if err != nil {
		if len(targets) > 1 {
			l.relay(near, targets[1:])
		}
		return
	}
	defer far.Close()
	l.mu.Lock()
	down := l.down
	l.open[near] = true
	l.mu.Unlock()
	if !down {
		var back sync.WaitGroup
		back.Go(func() {
			_, _ = io.Copy(near, far)
			_ = near.Close()
		})
		_, _ = io.Copy(far, near)
		_ = far.Close()
		back.Wait()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.open, near)
}

// Break cuts every open connection. If down is true, it also cuts each new one until it is called with false.
func (l *Link) Break(down bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down = down
	for conn := range l.open {
		_ = conn.Close()
	}
}
