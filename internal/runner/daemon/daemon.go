// Package daemon is `baton runner`: it leases jobs from a server, has package runner run them, and reports back.
// It only dials out.
package daemon

import (
	"baton/internal/base/notify"
	"baton/internal/protocol/restclient"
	"baton/internal/protocol/rpc"
	"baton/internal/runner"
	"baton/internal/sandbox/docker"
	"baton/internal/sandbox/kube"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
)

// Config is what a runner offers, and how it runs jobs.
type Config struct {
	Endpoint  restclient.Endpoint
	Name      string
	Version   string
	Group     string
	Labels    []string
	Slots     int
	Ephemeral bool
	WorkDir   string
	// Successor has the daemon wait for another one to leave WorkDir.
	Successor bool

	Settings runner.Settings
	// DeviceDir holds the locks of the devices.
	DeviceDir string
	// Kubernetes or ContainerHook, if set, makes the containers in place of Docker.
	Kubernetes    *kube.Config
	ContainerHook []string

	Health Health
	Quotas Quotas
	// BeforeJob and AfterJob are programs with their arguments, or nil. GitHub calls them job-started and job-completed hooks.
	BeforeJob []string
	AfterJob  []string
	// MaxOutage is how long jobs stay suspended for a server that cannot be reached.
	MaxOutage time.Duration
	// Watchdog is the command that calls Watch, less its last argument.
	Watchdog []string
	Log      *slog.Logger
}

// Daemon connects one machine's runner with a server.
type Daemon struct {
	config Config
	// key tells the server which runner this is.
	key     atomic.Pointer[string]
	server  rpc.RunnerServiceClient
	runner  *runner.Runner
	cluster *kube.Cluster
	relay   *relay
	fence   fence
	// lifetime ends when every job must die.
	lifetime context.Context
	working  sync.WaitGroup
	// changed interrupts a poll whose request is out of date.
	changed notify.Signal
	// jobEnded wakes watchCaches, and holds says what that must leave.
	jobEnded notify.Signal
	holds    holds
	// checking lets one health check run at a time.
	checking sync.Mutex

	mu   sync.Mutex
	held map[int64]*lease
	// folders marks the numbers of the job folders that are in use.
	folders   map[int]bool
	unhealthy string
	leaving   bool
	orphaned  bool
}

// New returns a daemon that has not started.
func New(config Config) *Daemon {
	return &Daemon{
		config:   config,
		changed:  notify.NewSignal(),
		jobEnded: notify.NewSignal(),
		held:     map[int64]*lease{},
		folders:  map[int]bool{},
	}
}

// Drain has Run return once the jobs in hand are done, and take no more.
func (d *Daemon) Drain() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.leaving = true
	d.changed.Raise()
}

// Orphan has Run return when it next has no job, whether or not the server is there.
func (d *Daemon) Orphan() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.orphaned = true
	d.changed.Raise()
}

// unwanted reports whether the daemon has no job, and should look for none.
func (d *Daemon) unwanted() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.held) == 0 && (d.leaving || d.orphaned)
}

// Run serves until it is drained. Ending ctx kills the jobs, which the server then retries elsewhere.
func (d *Daemon) Run(ctx context.Context) error {
	lock, err := d.occupy(ctx)
	if err != nil || lock == nil {
		return err
	}
	defer lock.Close()
	if err := d.loadKey(); err != nil {
		return err
	}

	limit := connecthttp.WithReadMaxBytes(rpc.MaxMessage)
	transport := connecthttp.NewTransport(signer{endpoint: d.config.Endpoint, key: &d.key}, d.config.Endpoint.URL, limit)
	d.server = rpc.NewRunnerServiceClient(connect.NewClient(transport))
	d.relay, err = startRelay(ctx, d.config.Endpoint)
	if err != nil {
		return fmt.Errorf("start the relay to the server: %w", err)
	}
	defer d.relay.close()

	if err := d.fence.start(ctx, d.config.Watchdog, d.path(jobsFolder)); err != nil {
		return fmt.Errorf("starting the watchdog: %w", err)
	}
	defer d.fence.close()

	if err := d.joinCluster(ctx); err != nil {
		return err
	}
	d.config.Settings.Docker.Ledger = docker.Ledger(d.path(imagesFolder))
	d.runner = d.newRunner()
	defer d.runner.Close()
	d.tidy(ctx)
	return d.work(ctx)
}

func (d *Daemon) newRunner() *runner.Runner {
	// Jobs must not learn where this daemon finds its server and its token.
	withheld := map[string]string{}
	for _, name := range []string{"BATON_SERVER", "BATON_TOKEN_FILE", "BATON_CA_FILE", "CREDENTIALS_DIRECTORY"} {
		withheld[name] = os.Getenv(name)
	}
	settings := d.config.Settings
	settings.Placement.Chosen = true
	return runner.New(runner.Config{
		Name:          d.config.Name,
		Settings:      settings,
		Withheld:      withheld,
		ToolCache:     d.path(toolsFolder),
		DeviceDir:     d.config.DeviceDir,
		Cluster:       d.cluster,
		ContainerHook: d.config.ContainerHook,
	})
}

// work takes jobs until the daemon is to stop, and then takes its leave of the server.
func (d *Daemon) work(ctx context.Context) error {
	var stop context.CancelCauseFunc
	d.lifetime, stop = context.WithCancelCause(context.WithoutCancel(ctx))
	d.checkHealth(ctx)
	d.working.Go(d.watchHealth)
	d.working.Go(d.watchOutage)
	d.working.Go(d.sweepCluster)
	d.working.Go(d.watchCaches)

	session, err := d.serve(ctx)
	stop(d.lost("was shut down"))
	d.working.Wait()

	if session != 0 {
		farewell, done := context.WithTimeout(context.WithoutCancel(ctx), lastWords)
		defer done()
		_, _ = d.server.Leave(farewell, &rpc.LeaveRequest{Session: session}) // If this fails, the server notices by itself.
	}
	return err
}

// signer implements connecthttp.HTTPClient. It adds the token and the key to each request.
type signer struct {
	endpoint restclient.Endpoint
	key      *atomic.Pointer[string]
}

func (s signer) Do(request *http.Request) (*http.Response, error) {
	request.Header.Set("Authorization", "Bearer "+s.endpoint.Token)
	request.Header.Set(rpc.KeyHeader, *s.key.Load())
	client := http.Client{
		Transport:     s.endpoint.Transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return client.Do(request)
}
