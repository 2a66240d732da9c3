// Package server is `baton serve`: it puts a server's parts together over one folder.
package server

import (
	"baton/internal/server/identity/access"
	"baton/internal/server/runs/scheduler"
	"baton/internal/server/runs/store"
	"baton/internal/server/stall"
	"baton/internal/server/web"
	"baton/internal/source/actions"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"
)

const day = 24 * time.Hour

// Limits of the HTTP server.
const (
	headerTimeout   = 10 * time.Second
	idleTimeout     = 2 * time.Minute
	shutdownTimeout = 5 * time.Second
	maxHeaderBytes  = 64 << 10
)

// Config is a server's flags.
type Config struct {
	Dir, Listen string
	Storage     Storage
	// Tokens holds, by role, the texts of tokens that are to exist.
	Tokens map[access.Role]string
	// URL is how others reach the server, if not by Listen.
	URL string
	// Certificate is nil for plain HTTP.
	Certificate *tls.Certificate
	// KeyFile, if set, is used in place of the key file in Dir.
	KeyFile                        string
	ForgetSecrets, ResetAdminToken bool
	Limits                         scheduler.Limits
	// The retentions are in days.
	Retention, ArtifactRetention int
	CacheQuota                   int64
	// CatchUp is the time between looks for webhooks that did not arrive.
	CatchUp time.Duration
	// StallTimeout is how long a peer may go without reading an answer, or sending a body.
	StallTimeout time.Duration
	Actions      actions.Config
	// Provider is nil if people sign in only with tokens.
	Provider *web.Provider
	// Runner is the command of the built-in runner, without its folder. It is nil for a server that has no built-in runner.
	Runner  []string
	Version string
	Log     *slog.Logger
}

// ErrInterrupted is a cause for the end of Serve's context that also ends the built-in runner's jobs.
// With any other cause, those jobs outlive the server.
var ErrInterrupted = errors.New("the server was interrupted")

// failure is a reason to stop that nobody asked for.
type failure struct{ err error }

func (f failure) Error() string { return f.err.Error() }

// Serve runs a server until ctx ends.
func Serve(ctx context.Context, config Config) error {
	folder, err := openFolder(ctx, config)
	if err != nil {
		return err
	}
	defer folder.close()
	if err := store.MoveOldSummaries(ctx, folder.data.DB); err != nil {
		return fmt.Errorf("move the step summaries of an earlier release: %w", err)
	}
	listener, address, err := listen(ctx, config)
	if err != nil {
		return err
	}
	defer listener.Close()
	if config.Runner == nil {
		config.Log.Info("there is no built-in runner; add runners with 'baton runner'")
	}

	// The server goes on for a moment after ctx, for the last words of its built-in runner.
	lifetime, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	config.URL = strings.TrimRight(cmp.Or(config.URL, address), "/")
	stallTimeout := cmp.Or(config.StallTimeout, stall.DefaultTimeout)
	parts := Assemble(lifetime, config, folder.data)
	httpServer := &http.Server{
		Handler:           stall.NewGuard(stallTimeout, config.Log).Watch(parts.Handler),
		HTTP2:             &http.HTTP2Config{WriteByteTimeout: stallTimeout},
		BaseContext:       func(net.Listener) context.Context { return lifetime },
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(config.Log.Handler(), slog.LevelDebug),
	}

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var working sync.WaitGroup
	serve := func(listener net.Listener) { working.Go(func() { fail(failure{httpServer.Serve(listener)}) }) }
	serve(listener)
	working.Go(func() { parts.run(lifetime) })
	config.Log.Info("serving", "url", address, "data", config.Dir, "version", config.Version)
	if config.Runner != nil {
		if err := superviseRunner(ctx, config, parts.Access, serve); err != nil {
			fail(failure{fmt.Errorf("starting the built-in runner: %w", err)})
		}
	}

	<-ctx.Done()
	stop()
	shutDown(context.WithoutCancel(ctx), httpServer)
	working.Wait()
	parts.Close()
	config.Log.Info("stopped")
	if failed, ok := errors.AsType[failure](context.Cause(ctx)); ok {
		return failed.err
	}
	return nil
}

// listen opens the server's port, and returns its URL.
func listen(ctx context.Context, config Config) (net.Listener, string, error) {
	options := net.ListenConfig{Control: stall.LimitUnsent}
	listener, err := options.Listen(ctx, "tcp", config.Listen)
	if err != nil {
		return nil, "", fmt.Errorf("%w; choose another address with --listen", err)
	}
	address := listener.Addr()
	if config.Certificate != nil {
		secure := &tls.Config{Certificates: []tls.Certificate{*config.Certificate}, NextProtos: []string{"h2", "http/1.1"}}
		return tls.NewListener(listener, secure), "https://" + address.String(), nil
	}
	if tcp, ok := address.(*net.TCPAddr); ok && !tcp.IP.IsLoopback() {
		config.Log.Warn("tokens and secrets cross the network unencrypted; use --tls-cert and --tls-key, or a proxy that has TLS")
	}
	return listener, "http://" + address.String(), nil
}

// shutDown gives the requests that are going on a while to end, and then cuts them off. Whoever is cut off tries again.
func shutDown(ctx context.Context, httpServer *http.Server) {
	ctx, stop := context.WithTimeout(ctx, shutdownTimeout)
	defer stop()
	_ = httpServer.Shutdown(ctx)
	_ = httpServer.Close()
}
