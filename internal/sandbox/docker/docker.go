// Package docker is the executor that adds containers to the host executor, through a Docker engine's API:
// job containers, services and Docker actions. A job that wants none never touches the engine.
package docker

import (
	"baton/internal/base/download"
	"baton/internal/base/once"
	"baton/internal/sandbox"
	"baton/internal/sandbox/host"
	"baton/internal/sandbox/inject"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/moby/moby/client"
)

// cleanupTime bounds one removal, which goes on whatever became of the job's context.
const cleanupTime = 2 * time.Minute

// Config is how containers run on this machine.
type Config struct {
	// Agent is a Linux build of Baton, for when this one cannot run in the containers.
	Agent string
	// Socket is the engine's socket, to mount into containers; "" for none.
	Socket string
	// Pull fetches images that are present too. Offline fetches none.
	Pull, Offline bool
	Policy        download.Policy
	// Ledger records the images that Baton pulls and builds. ImageQuota is the most bytes that they may take, or 0.
	Ledger     Ledger
	ImageQuota int64
	// Env is added in job containers and Docker actions.
	Env []string
	// Borrowed returns folders that checkouts refer to, which containers get read-only under the same path.
	Borrowed func() []string
	// Ready returns when no killed run holds a name or a port. It may be nil, as may Borrowed.
	Ready func()
}

// Executor implements sandbox.Executor.
type Executor struct {
	Config
	host *host.Executor
	// engine connects when it is first called.
	engine   func() (*client.Client, error)
	lifetime context.Context
	stop     func()
	pulls    once.Group[pullKey, image]
	builds   once.Group[string, image]
	bundles  once.Group[string, inject.Bundle]
	// adopted holds the words that start a program in an image, by an adoption.
	adopted sync.Map
	// mentionedAgents holds the agents whose first use has been seen, and usedImages the images that noteUse has written.
	mentionedAgents sync.Map
	usedImages      sync.Map
}

// New wraps a host executor, whose folders it mounts and removes.
func New(config Config, base *host.Executor) *Executor {
	e := &Executor{Config: config, host: base}
	e.lifetime, e.stop = context.WithCancel(context.Background())
	e.engine = sync.OnceValues(func() (*client.Client, error) { return Connect(e.lifetime) })
	base.Remove = func(dir string) error { return e.removeFolder(base.WorkDir, dir) }
	return e
}

// Connect reaches the engine that DOCKER_HOST names, or the default one.
func Connect(ctx context.Context) (*client.Client, error) {
	if err := sandbox.RefuseWindows(); err != nil {
		return nil, err
	}
	const timeout = 30 * time.Second
	ctx, stop := context.WithTimeout(ctx, timeout)
	defer stop()
	engine, err := client.New(client.FromEnv)
	if err != nil {
		return nil, unreachableFault(err)
	}
	if _, err := engine.Ping(ctx, client.PingOptions{NegotiateAPIVersion: true}); err != nil {
		return nil, unreachableFault(err)
	}
	return engine, nil
}

// Close implements sandbox.Executor.
func (e *Executor) Close() error {
	err := e.host.Close()
	e.stop()
	e.pulls.Wait()
	e.builds.Wait()
	e.bundles.Wait()
	return err
}

// Open starts the job's services and its container, if it has any.
func (e *Executor) Open(ctx context.Context, request sandbox.Request) (sandbox.Sandbox, error) {
	layout, root, err := e.host.Prepare(request.Repository)
	s := &dockerSandbox{owner: e, request: request, root: root, onHost: layout, layout: layout}
	if err == nil {
		err = s.open(ctx)
	}
	if err != nil {
		return nil, errors.Join(sandbox.CancelledOr(ctx, err), s.Close())
	}
	return s, nil
}

// cleanupContext returns the context for one removal.
func cleanupContext() (context.Context, func()) {
	return context.WithTimeout(context.Background(), cleanupTime)
}
