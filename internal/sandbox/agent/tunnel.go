package agent

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"
)

// listen takes the address of one of the runner's services inside the container, and keeps its
// connections for accept. If it is taken, the container shares the runner's network and needs no tunnel.
func (s *server) listen(ctx context.Context, address string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if address == "" || s.tunnels[address] != nil {
		return
	}
	waiting := make(chan net.Conn)
	s.tunnels[address] = waiting
	if listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address); err == nil {
		go func() { // for as long as the container lives
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				waiting <- conn
			}
		}()
	}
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
		go func() { // it ends with the request
			_, _ = io.Copy(conn, r.Body)
			_ = conn.Close()
		}()
		for buffer := make([]byte, 128<<10); flusher.Flush() == nil; {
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
	if _, known := c.forwarded.LoadOrStore(address, true); known || address == "" {
		return
	}
	c.working.Go(func() {
		for c.lifetime.Err() == nil {
			body, toContainer := io.Pipe()
			response, err := c.post(c.lifetime, pathAccept+"?address="+url.QueryEscape(address), body) // carry closes it
			if err == nil {
				c.working.Go(func() { c.carry(address, response.Body, toContainer) })
			} else if _ = toContainer.Close(); !pause(c.lifetime, 100*time.Millisecond) {
				return
			}
		}
	})
}

func (c *Client) carry(address string, fromContainer io.ReadCloser, toContainer io.WriteCloser) {
	defer fromContainer.Close()
	defer toContainer.Close()
	conn, err := new(net.Dialer).DialContext(c.lifetime, "tcp", address)
	if err != nil {
		return
	}
	var answering sync.WaitGroup
	answering.Go(func() {
		_, _ = io.CopyBuffer(toContainer, struct{ io.Reader }{conn}, make([]byte, 128<<10))
		_ = toContainer.Close()
	})
	_, _ = io.Copy(conn, fromContainer)
	_ = conn.Close()
	_ = toContainer.Close()
	answering.Wait()
}
