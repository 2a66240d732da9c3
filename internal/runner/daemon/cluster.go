package daemon

import (
	"baton/internal/base/filetree"
	"baton/internal/base/notify"
	"baton/internal/sandbox/kube"
	"context"
	"fmt"
	"time"
)

// joinCluster connects to Kubernetes, if jobs are to run there. It fails at once for a namespace that the runner may not use.
func (d *Daemon) joinCluster(ctx context.Context) error {
	if d.config.Kubernetes == nil {
		return nil
	}
	config := *d.config.Kubernetes
	config.Runner = d.config.Name
	config.Agent = d.config.Settings.Docker.Agent
	config.Env = d.config.Settings.Env
	config.ToolsDir = d.path("for-pods")
	cluster, err := kube.Connect(config)
	if err != nil {
		return err
	}

	if err := cluster.Sweep(ctx, false); err != nil {
		return fmt.Errorf("cannot use the namespace '%s': %w", cluster.Namespace, err)
	}
	if err := cluster.Check(ctx); err != nil {
		return fmt.Errorf("cannot use the namespace '%s': %w", cluster.Namespace, err)
	}
	d.cluster = cluster
	return filetree.Remove(config.ToolsDir)
}

// sweepCluster deletes abandoned pods every minute.
func (d *Daemon) sweepCluster() {
	if d.cluster == nil || !notify.Sleep(d.lifetime, time.Minute) {
		return
	}
	sweep := func(ctx context.Context) error { return d.cluster.Sweep(ctx, false) }
	loop := notify.Loop{What: "deleting abandoned pods", Interval: time.Minute, Work: sweep}
	notify.NewLoops(d.config.Log).Run(d.lifetime, loop)
}
