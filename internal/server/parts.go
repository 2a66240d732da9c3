package server

import (
	"baton/internal/base/notify"
	"baton/internal/server/api"
	"baton/internal/server/api/githubjson"
	"baton/internal/server/forges"
	"baton/internal/server/forges/checks"
	"baton/internal/server/health"
	"baton/internal/server/identity/access"
	"baton/internal/server/identity/oidc"
	"baton/internal/server/identity/secrets"
	"baton/internal/server/metrics"
	"baton/internal/server/repos"
	"baton/internal/server/repos/admin"
	"baton/internal/server/repos/mirror"
	"baton/internal/server/runs/logstore"
	"baton/internal/server/runs/query"
	"baton/internal/server/runs/scheduler"
	"baton/internal/server/runs/store"
	"baton/internal/server/triggers"
	"baton/internal/server/web"
	"baton/internal/source/actions"
	"baton/internal/storage/artifact"
	"baton/internal/storage/blob"
	"baton/internal/storage/cache"
	"baton/internal/storage/database"
	"baton/internal/storage/jobtoken"
	"context"
	"errors"
	"net/http"
	"sync"
	"time"
)

// Data is a server's storage, opened.
type Data struct {
	DB    database.DB
	Blobs blob.Store
	Key   secrets.Key
	// Vault has been opened with Key.
	Vault *secrets.Vault
}

// Parts are the services of one server, connected to each other. Serve runs them, and a test can call them directly.
type Parts struct {
	// Handler answers every request: those for the API, for the services of jobs, and for the pages.
	Handler   http.Handler
	Access    *access.Store
	Scheduler *scheduler.Scheduler
	Triggers  *triggers.Service
	Checks    *checks.Publisher

	config Config
	data   Data
	site   githubjson.Site

	authority *jobtoken.Authority
	artifacts artifact.Store
	caches    cache.Store
	logs      logstore.Store
	leftovers *blob.Deferred
	issuer    *oidc.Issuer
	loops     *notify.Loops
	metrics   *metrics.Metrics
	health    health.Monitor
	outbox    *checks.Outbox
	forges    *forges.Service
	actions   *actions.Store
	mirrors   *mirror.Store
	catalog   *repos.Catalog
	runs      *query.Reader
	purger    purger
}

// Assemble connects the parts of a server, which work until lifetime ends. It starts nothing. The config must have its URL.
func Assemble(lifetime context.Context, config Config, data Data) *Parts {
	p := &Parts{
		Access:    access.NewStore(data.DB),
		config:    config,
		data:      data,
		site:      githubjson.Site(config.URL),
		authority: newAuthority(lifetime, data),
		artifacts: artifact.Store{DB: data.DB, Blobs: data.Blobs},
		caches:    cache.Store{DB: data.DB, Blobs: data.Blobs},
		logs:      logstore.Store{DB: data.DB, Blobs: data.Blobs},
		leftovers: blob.NewDeferred(data.Blobs, config.Log),
		issuer:    oidc.NewIssuer(config.URL, data.DB, data.Vault),
		loops:     notify.NewLoops(config.Log),
		metrics:   metrics.New(data.DB),
		outbox:    checks.NewOutbox(),
		actions:   actions.New(config.Actions),
		catalog:   repos.NewCatalog(data.DB),
	}
	p.health = health.Monitor{DB: data.DB, Loops: p.loops, Folders: config.Storage.folders(config.Dir)}
	p.metrics.Add(p.health)
	p.purger = purger{db: data.DB, artifacts: p.artifacts, logs: p.logs}
	p.forges = forges.New(data.DB, data.Vault, p.outbox)
	p.mirrors = mirror.New(mirror.Config{
		Dir:     config.Dir,
		DB:      data.DB,
		Blobs:   data.Blobs,
		Vault:   data.Vault,
		Forges:  p.forges,
		Actions: p.actions,
		Log:     config.Log,
	})

	p.Scheduler = scheduler.New(scheduler.Config{
		Limits:    config.Limits,
		DB:        data.DB,
		Vault:     data.Vault,
		Authority: p.authority,
		Checks:    p.outbox,
		Metrics:   p.metrics,
		Loops:     p.loops,
		Log:       config.Log,
		AfterTry:  p.abandonUploads,
	})
	p.runs = query.NewReader(data.DB, p.Scheduler, data.Blobs)

	p.Triggers = triggers.New(lifetime, triggers.Config{
		Dir:               config.Dir,
		DB:                data.DB,
		Vault:             data.Vault,
		Scheduler:         p.Scheduler,
		RunEvents:         p.Scheduler.Events,
		Mirrors:           p.mirrors,
		Forges:            p.forges,
		CatchUp:           config.CatchUp,
		Site:              p.site,
		ArtifactRetention: config.ArtifactRetention,
		Loops:             p.loops,
		Log:               config.Log,
	})
	p.metrics.AddCount("baton_deliveries_stuck", "Deliveries that failed or are set aside.", p.Triggers.CountStuckDeliveries)
	p.Checks = checks.NewPublisher(checks.Config{
		DB:     data.DB,
		Forges: p.forges,
		Runs:   p.runs,
		Due:    p.outbox.Due(),
		Site:   p.site,
		Loops:  p.loops,
		Log:    config.Log,
	})
	p.Handler = p.newHandler()
	return p
}

// abandonUploads removes the uploads that a try has left unfinished. The end of a job does not wait for the blob store.
func (p *Parts) abandonUploads(ctx context.Context, jobKey string) error {
	artifacts := artifact.Store{DB: p.data.DB, Blobs: p.leftovers}
	caches := cache.Store{DB: p.data.DB, Blobs: p.leftovers}
	return errors.Join(artifacts.Abandon(ctx, jobKey), caches.Abandon(ctx, jobKey))
}

// newAuthority returns the authority for the tokens of jobs. A token holds for as long as its job's lease does.
func newAuthority(lifetime context.Context, data Data) *jobtoken.Authority {
	isRunning := func(jobKey string) bool {
		live, err := store.LeaseIsLive(lifetime, data.DB, store.LeaseOfKey(jobKey))
		return live && err == nil
	}
	return jobtoken.Lasting(data.Key.Derive("job tokens"), data.Key.Derive("urls"), isRunning)
}

func (p *Parts) newHandler() http.Handler {
	mux := http.NewServeMux()
	rest := p.newAPI()
	rest.Register(mux)
	p.issuer.Register(mux)
	retention := time.Duration(p.config.ArtifactRetention) * day
	artifact.Service{Store: p.artifacts, Authority: p.authority, Retention: retention}.Register(mux)
	cache.Service{Store: p.caches, Authority: p.authority, Quota: p.config.CacheQuota}.Register(mux)

	pages := &web.Server{
		API:          mux,
		Access:       p.Access,
		Repositories: p.catalog,
		Runs:         p.runs,
		Workflows:    p.Triggers,
		Artifacts:    p.artifacts,
		Values:       p.data.Vault,
		AppSetup:     p.forges,
		Authority:    p.authority,
		Provider:     p.config.Provider,
		URL:          p.config.URL,
		Log:          p.config.Log,
	}
	mux.Handle("/", rest.Fallback(pages.Handler()))

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		mux.ServeHTTP(w, r)
	})
}

func (p *Parts) newAPI() *api.API {
	return &api.API{
		Access:       p.Access,
		Repositories: p.catalog,
		Admin: admin.New(admin.Config{
			DB:       p.data.DB,
			Vault:    p.data.Vault,
			Forges:   p.forges,
			Mirrors:  p.mirrors,
			Triggers: p.Triggers,
			Checks:   p.outbox,
			Purger:   p.purger,
			Caches:   p.caches,
			Tokens:   p.Access,
		}),
		Runs:         p.runs,
		Triggers:     p.Triggers,
		Forges:       p.forges,
		Mirrors:      p.mirrors,
		RunControl:   p.Scheduler,
		FleetControl: p.Scheduler,
		Runners:      p.Scheduler,
		RunChanges:   &p.Scheduler.Changes,
		Purger:       p.purger,
		Values:       p.data.Vault,
		SigningKeys:  p.issuer,
		Artifacts:    p.artifacts,
		Caches:       p.caches,
		Authority:    p.authority,
		Health:       p.health,
		Metrics:      p.metrics.Handler(),
		Site:         p.site,
		Version:      p.config.Version,
		Log:          p.config.Log,
	}
}

// run does all of a server's work in the background. It returns when the parts' lifetime has ended.
func (p *Parts) run(lifetime context.Context) {
	var loops sync.WaitGroup
	loops.Go(func() { p.Scheduler.Run(lifetime) })
	loops.Go(p.Triggers.Run)
	loops.Go(func() { p.loops.Run(lifetime, logstore.NewPacker(p.logs, p.config.Log).Loop()) })
	loops.Go(func() { p.loops.Run(lifetime, p.leftovers.Loop()) })
	loops.Go(func() { p.mirrors.Run(lifetime, p.loops) })
	loops.Go(func() { p.Checks.Run(lifetime) })
	loops.Go(func() {
		p.loops.Run(lifetime, notify.Loop{What: "removing old data", Interval: time.Hour, Work: p.sweep, Lengthy: true})
	})
	loops.Go(func() {
		for notify.Sleep(lifetime, time.Minute) { // So the refs of actions are looked up again.
			p.actions.Forget()
		}
	})
	loops.Wait()
}

// Close waits for the fetches that are under way. Call it when the parts' lifetime has ended, and no request is going on.
func (p *Parts) Close() {
	p.Triggers.Wait()
	p.actions.Close()
}
