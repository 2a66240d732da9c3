package daemon

import (
	"baton/internal/base/notify"
	"baton/internal/protocol/restclient"
	"baton/internal/storage/jobtoken"
	"baton/internal/storage/toolkit"
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"time"
)

// relay is the server on this machine's loopback, for what jobs and git ask of it. They then need
// no certificate and no route to it, and wait out its restart. It adds no credentials.
type relay struct {
	address string
	server  http.Server
	serving sync.WaitGroup
}

func startRelay(ctx context.Context, endpoint restclient.Endpoint) (*relay, error) {
	target, err := url.Parse(endpoint.URL)
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	transport := endpoint.Transport.Clone()
	quiet := log.New(io.Discard, "", 0)
	type waiter struct{}
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		// A dial outlives its request, but should not wait for longer than that does.
		request, _ := ctx.Value(waiter{}).(context.Context)
		for failures := 0; ; failures++ {
			conn, err := endpoint.Transport.DialContext(ctx, network, address)
			if err == nil || !notify.Sleep(request, pause(failures)) {
				return conn, err
			}
		}
	}
	proxy := &httputil.ReverseProxy{
		Transport: transport,
		ErrorLog:  quiet,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out = r.Out.WithContext(context.WithValue(r.In.Context(), waiter{}, r.In.Context()))
			r.SetURL(target)
			r.Out.Header.Set(jobtoken.ProxyHeader, r.In.Host)
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
			toolkit.WriteError(w, toolkit.Errorf(http.StatusBadGateway, "the runner's connection to the server broke"))
		},
	}
	routes := http.NewServeMux()
	for _, prefix := range []string{"/twirp/", "/_apis/", "/blobs/", "/source/"} {
		routes.Handle(prefix, proxy)
	}
	r := &relay{
		address: listener.Addr().String(),
		server: http.Server{
			Handler:           routes,
			ReadHeaderTimeout: time.Minute,
			ErrorLog:          quiet,
			ConnState:         newConnectionLimit().note,
		},
	}
	r.serving.Go(func() { _ = r.server.Serve(listener) }) // Serve returns when close is called.
	return r, nil
}

func (r *relay) close() {
	_ = r.server.Close() // Nobody is left to serve.
	r.serving.Wait()
}
