// Package server is `baton serve`: it puts a server's parts together over one folder.
package server

import (
	"baton/internal/base/notify"
	"baton/internal/server/api"
	"baton/internal/server/api/githubjson"
	"baton/internal/server/forges"
	"baton/internal/server/forges/checks"
	"baton/internal/server/identity/access"
	"baton/internal/server/identity/oidc"
	"baton/internal/server/metrics"
	"baton/internal/server/repos/mirror"
	"baton/internal/server/runs/logstore"
	"baton/internal/server/runs/scheduler"
	"baton/internal/server/runs/store"
	"baton/internal/server/triggers"
	"baton/internal/server/web"
	"baton/internal/source/actions"
	"baton/internal/storage/artifact"
	"baton/internal/storage/cache"
	"baton/internal/storage/database"
	"baton/internal/storage/jobtoken"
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

// Config is a server's flags.
type Config struct {
	Dir, Listen string
	Storage     Storage
	// Tokens holds, by role, the texts of tokens that are to exist.
	Tokens map[access.Role]string
	// URL is how others reach the server, if not by Listen.
	URL string
	// Certificate may be nil.
	Certificate *tls.Certificate
	// KeyFile, if set, is in place of the one in Dir.
	KeyFile                        string
	ForgetSecrets, ResetAdminToken bool
	Limits                         scheduler.Limits
	// The retentions are in days.
	Retention, ArtifactRetention int
	CacheQuota                   int64
	// CatchUp is the time between looks for webhooks that did not arrive.
	CatchUp time.Duration
	Actions actions.Config
	// Provider may be nil.
	Provider *web.Provider
	// Runner is the command of the built-in runner, less its folder. Nil is for none.
	Runner  []string
	Version string
	Log     *slog.Logger
}

// ErrInterrupted is a cause for the end of Serve's context that also ends the built-in runner's jobs. They otherwise outlive the server.
var ErrInterrupted = errors.New("the server was interrupted")

// Serve runs a server until ctx ends.
func Serve(ctx context.Context, config Config) error {
	d, err := openData(ctx, config)
	if err != nil {
		return err
	}
	defer d.close()
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", config.Listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	defer listener.Close()
	address := "http://" + listener.Addr().String()
	if config.Certificate != nil {
		address = "https://" + listener.Addr().String()
		listener = tls.NewListener(listener, &tls.Config{
			Certificates: []tls.Certificate{*config.Certificate},
			NextProtos:   []string{"h2", "http/1.1"},
		})
	} else if tcp, _ := listener.Addr().(*net.TCPAddr); !tcp.IP.IsLoopback() {
		config.Log.Warn("tokens and secrets cross the network unencrypted; use --tls-cert and --tls-key, or a proxy that has TLS")
	}
	if config.Runner == nil {
		config.Log.Info("there is no built-in runner; add runners with 'baton runner'")
	}

	// The server goes on for a moment after ctx, for its runner's last words.
	lifetime, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	config.URL = strings.TrimRight(cmp.Or(config.URL, address), "/")
	a := assemble(lifetime, config, d)
	defer a.Depot.Actions.Close()
	handler := a.Handler()
	a.Pages = web.Server{API: a, Routes: handler, Provider: config.Provider}.Handler()
	service := &http.Server{
		Handler:           handler,
		BaseContext:       func(net.Listener) context.Context { return lifetime },
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(config.Log.Handler(), slog.LevelDebug),
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var working sync.WaitGroup
	serve := func(listener net.Listener) { working.Go(func() { fail(failure{service.Serve(listener)}) }) }
	serve(listener)
	working.Go(func() { a.Scheduler.Run(lifetime) })
	working.Go(a.Run)
	working.Go(func() { checks.Outbox{Scheduler: a.Scheduler, Forges: a.Forges, Site: a.Site}.Run(lifetime) })
	working.Go(func() {
		notify.Signal(nil).Loop(lifetime, config.Log, "removing old data", time.Hour, keeper{a, config}.sweep)
	})
	working.Go(func() {
		for notify.Sleep(lifetime, time.Minute) {
			a.Depot.Actions.Forget()
		}
	})
	config.Log.Info("serving", "url", address, "data", config.Dir, "version", config.Version)

	if config.Runner != nil {
		if err := superviseRunner(ctx, config, a.Access, serve); err != nil {
			fail(failure{fmt.Errorf("starting the built-in runner: %w", err)})
		}
	}
	<-ctx.Done()
	stop()
	closing, done := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer done()
	_, _ = service.Shutdown(closing), service.Close() // whoever is cut off tries again
	working.Wait()
	a.Wait()
	config.Log.Info("stopped")
	failed, _ := errors.AsType[failure](context.Cause(ctx))
	return failed.error
}

// failure is a reason to stop that nobody asked for.
type failure struct{ error }

func assemble(lifetime context.Context, config Config, d *data) *api.API {
	authority := jobtoken.Lasting(d.key.Derive("job tokens"), d.key.Derive("urls"), func(jobKey string) bool {
		live, _ := database.Value[bool](lifetime, d.db, `SELECT ended_at IS NULL FROM leases WHERE id = $1`, store.LeaseOfKey(jobKey)) // a failure refuses
		return live
	})
	a := &api.API{
		Access:  access.Store{DB: d.db},
		Version: config.Version,
		Issuer:  oidc.Issuer{URL: config.URL, DB: d.db, Vault: d.vault},
		Artifacts: artifact.Service{
			Store:     artifact.Store{DB: d.db, Blobs: d.blobs},
			Authority: authority,
			Retention: time.Duration(config.ArtifactRetention) * day,
		},
		Caches: cache.Service{
			Store:     cache.Store{DB: d.db, Blobs: d.blobs},
			Authority: authority,
			Quota:     config.CacheQuota,
		},
	}
	a.Intake = triggers.New(lifetime, triggers.Config{
		Site:              githubjson.Site(config.URL),
		ArtifactRetention: config.ArtifactRetention,
		Forges:            &forges.Pool{DB: d.db, Vault: d.vault},
		CatchUp:           config.CatchUp,
		Depot:             mirror.Depot{Dir: config.Dir, DB: d.db, Actions: actions.New(config.Actions)},
		Scheduler: scheduler.New(scheduler.Config{
			Limits:    config.Limits,
			DB:        d.db,
			Vault:     d.vault,
			Logs:      logstore.Store{DB: d.db, Blobs: d.blobs},
			Authority: authority,
			Metrics:   metrics.New(d.db),
			Log:       config.Log,
			Released: func(ctx context.Context, jobKey string) error {
				return errors.Join(a.Artifacts.Abandon(ctx, jobKey), a.Caches.Abandon(ctx, jobKey))
			},
		}),
	})
	a.Depot.Refresh = a.Mirrored
	a.Purge = keeper{a, config}.purge
	return a
}
