package agent

import (
	"baton/internal/base/notify"
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"
)

// listen listens, inside the container, on the address of one of the runner's services, and keeps the connections for
// accept. If the address is taken, the container shares the runner's network and needs no tunnel.
func (s *server) listen(ctx context.Context, address string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if address == "" || s.tunnels[address] != nil {
		return
	}
	waiting := make(chan net.Conn)
	s.tunnels[address] = waiting
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return
	}
	go func() { // The goroutine lives as long as the container.
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			waiting <- conn
		}
	}()
}

// accept answers when a process connects, and then carries that connection both ways.
func (s *server) accept(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	waiting := s.tunnels[r.URL.Query().Get("address")]
	s.mu.Unlock()
	select {
	case <-r.Context().Done():
	case conn := <-waiting:
		defer conn.Close()
		flusher := http.NewResponseController(w)
		go func() { // The goroutine ends with the request.
			_, _ = io.Copy(conn, r.Body)
			_ = conn.Close()
		}()
		buffer := make([]byte, streamBuffer)
		for flusher.Flush() == nil {
			n, err := conn.Read(buffer)
			_, _ = w.Write(buffer[:n])
			if err != nil {
				return
			}
		}
	}
}

// forward connects whatever dials the address inside the container to the same address here.
func (c *Client) forward(address string) {
	if address == "" {
		return
	}
	if _, known := c.forwarded.LoadOrStore(address, true); known {
		return
	}
	const pauseAfterFailure = 100 * time.Millisecond
	c.working.Go(func() {
		for c.lifetime.Err() == nil {
			body, toContainer := io.Pipe()
			response, err := c.post(c.lifetime, pathAccept+"?address="+url.QueryEscape(address), body)
			if err != nil {
				_ = toContainer.Close()
				notify.Sleep(c.lifetime, pauseAfterFailure)
				continue
			}
			c.working.Go(func() { c.carry(address, response.Body, toContainer) })
		}
	})
}

// carry joins one connection from inside the container to a new one to the address. It closes both streams.
func (c *Client) carry(address string, fromContainer io.ReadCloser, toContainer io.WriteCloser) {
	defer fromContainer.Close()
	defer toContainer.Close()
	conn, err := new(net.Dialer).DialContext(c.lifetime, "tcp", address)
	if err != nil {
		return
	}
	var answering sync.WaitGroup
	answering.Go(func() {
		_ = copyStream(toContainer, conn)
		_ = toContainer.Close()
	})
	_, _ = io.Copy(conn, fromContainer)
	_ = conn.Close()
	_ = toContainer.Close()
	answering.Wait()
}
