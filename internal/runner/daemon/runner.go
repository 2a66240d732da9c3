// Package daemon is `baton runner`: it leases jobs from a server, runs them on this machine, and reports back. It only dials out.
package daemon

import (
	"baton/internal/base/filelock"
	"baton/internal/base/filetree"
	"baton/internal/base/notify"
	"baton/internal/engine/policy"
	"baton/internal/protocol/restclient"
	"baton/internal/protocol/rpc"
	"baton/internal/runner"
	"baton/internal/sandbox/devices"
	"baton/internal/sandbox/docker"
	"baton/internal/sandbox/kube"
	"baton/internal/source/node"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
)

// Config is what a runner offers, and how it runs jobs.
type Config struct {
	Endpoint             restclient.Endpoint
	Name, Version, Group string
	Labels               []string
	Slots                int
	Ephemeral            bool
	WorkDir              string
	// Successor waits for another runner to leave WorkDir.
	Successor bool

	Placement runner.Placement
	// Env is added to what jobs inherit.
	Env    []string
	Limits policy.Resources
	// DeviceDir holds the locks of Devices.
	Devices   map[devices.Kind][]string
	DeviceDir string
	Docker    docker.Config
	Node      node.Config
	// Kubernetes or Hook, if set, stands in for Docker.
	Kubernetes *kube.Config
	Hook       []string

	Health Health
	// StartedHook and CompletedHook are programs with their arguments, or nil.
	StartedHook, CompletedHook []string
	// MaxOutage is how long jobs stay suspended for a server that cannot be reached.
	MaxOutage time.Duration
	// Watchdog is the command that calls Watch, less its last argument.
	Watchdog []string
	Log      *slog.Logger
}

// Runner is one process's service.
type Runner struct {
	Config
	key     atomic.Pointer[string]
	server  rpc.RunnerServiceClient
	pool    *devices.Pool
	cluster *kube.Cluster
	node    *node.Finder
	relay   *relay
	fence   fence
	// lifetime ends when every job must die.
	lifetime context.Context
	working  sync.WaitGroup
	// changed interrupts a poll whose request is out of date.
	changed notify.Signal
	checks  sync.Mutex

	mu   sync.Mutex
	held map[int64]*lease
	// folders marks the numbers of the job folders that are in use.
	folders           map[int]bool
	unhealthy         string
	leaving, orphaned bool
}

// New returns a runner that has not started.
func New(config Config) *Runner {
	return &Runner{Config: config, changed: notify.NewSignal(), held: map[int64]*lease{}, folders: map[int]bool{}}
}

func (r *Runner) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	r.changed.Raise()
}

// Drain has Run return once the jobs in hand are done, and take no more.
func (r *Runner) Drain() { r.update(func() { r.leaving = true }) }

// Orphan has Run return when it next has no job, whether or not the server is there.
func (r *Runner) Orphan() { r.update(func() { r.orphaned = true }) }

func (r *Runner) path(elem ...string) string {
	return filepath.Join(append([]string{r.WorkDir}, elem...)...)
}

// Run serves until it is drained. Ending ctx kills the jobs, which the server then retries elsewhere.
func (r *Runner) Run(ctx context.Context) error {
	lock, err := r.occupy(ctx)
	if lock == nil {
		return err
	}
	defer lock.Close()
	if err := r.identify(false); err != nil {
		return err
	}
	r.server = rpc.NewRunnerServiceClient(connect.NewClient(connecthttp.NewTransport(signer{r}, r.Endpoint.URL, connecthttp.WithReadMaxBytes(rpc.MaxMessage))))
	if r.relay, err = startRelay(ctx, r.Endpoint); err != nil {
		return err
	}
	defer r.relay.close()
	if err := r.fence.start(ctx, r.Watchdog, r.path(jobsFolder)); err != nil {
		return fmt.Errorf("starting the watchdog: %w", err)
	}
	defer r.fence.close()
	r.pool = devices.NewPool(r.DeviceDir, r.Devices, func() {})
	r.Node.ToolCache = r.path("tools")
	r.node = node.New(r.Node)
	defer r.node.Close()
	if err := r.joinCluster(ctx); err != nil {
		return err
	}
	r.tidy(ctx)

	var stop context.CancelCauseFunc
	r.lifetime, stop = context.WithCancelCause(context.WithoutCancel(ctx))
	r.checkHealth(ctx)
	r.working.Go(r.watchHealth)
	r.working.Go(r.watchOutage)
	r.working.Go(r.sweepCluster)
	session, err := r.serve(ctx)
	stop(r.lost("was shut down"))
	r.working.Wait()
	if session != 0 {
		farewell, done := context.WithTimeout(context.WithoutCancel(ctx), lastWords)
		defer done()
		_, _ = r.server.Leave(farewell, &rpc.LeaveRequest{Session: session}) // else the server notices by itself
	}
	return err
}

// occupy makes the work folder this process's. It returns no lock, and no error, if the runner was told to stop meanwhile.
func (r *Runner) occupy(ctx context.Context) (lock *os.File, err error) {
	for _, folder := range []string{jobsFolder, spoolFolder, "tools"} {
		err = cmp.Or(err, os.MkdirAll(r.WorkDir, 0o700), os.MkdirAll(r.path(folder), 0o777))
	}
	if err == nil {
		r.WorkDir, err = filepath.EvalSymlinks(r.WorkDir) // so that $GITHUB_WORKSPACE equals `pwd -P`
	}
	announce := sync.OnceFunc(func() {
		r.Log.Info("waiting for an earlier runner, which takes jobs with its old flags until it is next idle")
	})
	for began := time.Now(); err == nil; {
		if time.Since(began) > time.Second {
			announce()
		}
		lock, err = filelock.Try(r.path("lock"))
		if !errors.Is(err, filelock.ErrHeld) {
			break
		} else if !r.Successor {
			return nil, fmt.Errorf("another runner works in %s; give this one another --work-dir", r.WorkDir)
		} else if err = nil; !r.changed.Wait(ctx, 100*time.Millisecond) || r.unwanted() {
			break
		}
	}
	return lock, err
}

// unwanted reports whether the runner has no job, and should look for none.
func (r *Runner) unwanted() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.held) == 0 && (r.leaving || r.orphaned)
}

// identify takes the key that makes this the same runner after a restart or, if fresh, a new one.
// It goes with the name, so that copies of a machine under other names are other runners.
func (r *Runner) identify(fresh bool) error {
	secret, err := os.ReadFile(r.path("key"))
	if fresh || errors.Is(err, fs.ErrNotExist) || err == nil && len(secret) == 0 {
		secret = []byte(rand.Text())
		err = filetree.WriteAtomically(r.path("key"), secret)
	}
	r.key.Store(new(fmt.Sprintf("%x", sha256.Sum256(append(secret, r.Name...)))))
	return err
}

// signer implements connecthttp.HTTPClient.
type signer struct{ *Runner }

func (s signer) Do(request *http.Request) (*http.Response, error) {
	request.Header.Set("Authorization", "Bearer "+s.Endpoint.Token)
	request.Header.Set(rpc.KeyHeader, *s.key.Load())
	noRedirect := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return (&http.Client{Transport: s.Endpoint.Transport, CheckRedirect: noRedirect}).Do(request)
}
