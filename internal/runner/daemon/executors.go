package daemon

import (
	"baton/internal/base/filetree"
	"baton/internal/base/notify"
	"baton/internal/sandbox"
	"baton/internal/sandbox/docker"
	"baton/internal/sandbox/hookclient"
	"baton/internal/sandbox/host"
	"baton/internal/sandbox/kube"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
)

func (r *Runner) executorFor(l *lease, supply *supply) sandbox.Executor {
	base := &host.Executor{WorkDir: l.dir, ToolCache: r.Node.ToolCache, Environ: r.environ()}
	if r.cluster != nil {
		return kube.Executor{Cluster: r.cluster, Dir: l.dir}
	} else if r.Hook != nil {
		return hookclient.Executor{Executor: base, Hook: r.Hook, RunnerName: r.Name, Agent: r.Docker.Agent, Env: r.Env}
	}
	config := r.Docker
	config.Env = r.Env
	config.Borrowed = supply.borrowed
	return docker.New(config, base)
}

// joinCluster fails at once for a namespace that the runner may not use.
func (r *Runner) joinCluster(ctx context.Context) (err error) {
	if r.Kubernetes == nil {
		return nil
	}
	config := *r.Kubernetes
	config.Runner = r.Name
	config.Agent = r.Docker.Agent
	config.Env = r.Env
	config.ToolsDir = r.path("for-pods")
	if r.cluster, err = kube.Connect(config); err != nil {
		return err
	} else if err = cmp.Or(r.cluster.Sweep(ctx, false), r.cluster.Check(ctx)); err != nil {
		return fmt.Errorf("cannot use the namespace '%s': %w", r.cluster.Namespace, err)
	}
	return filetree.Remove(config.ToolsDir)
}

func (r *Runner) sweepCluster() {
	if r.cluster != nil && notify.Sleep(r.lifetime, time.Minute) {
		notify.Signal(nil).Loop(r.lifetime, r.Log, "deleting abandoned pods", time.Minute, func(ctx context.Context) error {
			return r.cluster.Sweep(ctx, false)
		})
	}
}

// The functions below act on the job in a folder, whichever executor it has, and also in the watchdog.

func withEngine(dir string, act func(*docker.Executor, string) error) error {
	engine := docker.New(docker.Config{}, &host.Executor{WorkDir: dir})
	return errors.Join(act(engine, dir), engine.Close())
}

// suspendContainers ends those of a hook, which has no other way.
func suspendContainers(dir string) error {
	return errors.Join(withEngine(dir, (*docker.Executor).Suspend), kube.Stray(dir).Suspend(), hookclient.EndStrays(dir))
}

func resumeContainers(dir string) error {
	return errors.Join(withEngine(dir, (*docker.Executor).Resume), kube.Stray(dir).Resume())
}

func endStrays(dir string) error {
	host.EndStrays(dir)
	return errors.Join(withEngine(dir, (*docker.Executor).EndStrays), kube.Stray(dir).End(), hookclient.EndStrays(dir))
}

// removeJob leaves the folder if what it notes could not be removed.
func removeJob(dir string) error {
	if err := errors.Join(kube.Stray(dir).End(), hookclient.EndStrays(dir)); err != nil {
		return err
	}
	return withEngine(dir, (*docker.Executor).Recover)
}
