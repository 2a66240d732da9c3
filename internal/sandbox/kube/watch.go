package kube

import (
	"baton/internal/base/notify"
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// sighting is a pod as it was last seen.
type sighting struct {
	// pod is nil until the pod has been created.
	pod *core.Pod
	// deleted says that the pod no longer exists, and away that the API server does not answer.
	deleted, away bool
	// superseded is closed when there is a later sighting.
	superseded chan struct{}
}

// watcher follows one pod through any absence of the API server.
type watcher struct {
	mu   sync.Mutex
	last sighting
}

// look returns the latest sighting.
func (w *watcher) look() sighting {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.last
}

// note makes a new sighting by changing the latest, and wakes those who wait for one.
func (w *watcher) note(change func(*sighting)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.last.superseded != nil {
		close(w.last.superseded)
	}
	w.last.superseded = make(chan struct{})
	change(&w.last)
}

// follow keeps the sighting up to date until the pod is deleted or ctx ends.
func (w *watcher) follow(ctx context.Context, c *Cluster, name string) {
	const pauseBetweenWatches = time.Second / 4
	for !w.look().deleted {
		w.watchOnce(ctx, c, name)
		if !notify.Sleep(ctx, pauseBetweenWatches) {
			return
		}
	}
}

// watchOnce reads the pod, and then watches it until that stream ends.
// Reading it afresh each time misses nothing, however old the last version that was seen has become.
func (w *watcher) watchOnce(ctx context.Context, c *Cluster, name string) {
	const watchSeconds = 300
	var pods core.PodList
	only := &meta.ListOptions{FieldSelector: "metadata.name=" + name}
	err := c.list(ctx, "pods", only, &pods)
	w.note(func(s *sighting) {
		s.away = err != nil
		if len(pods.Items) > 0 {
			s.pod = &pods.Items[0]
		}
		s.deleted = len(pods.Items) == 0 && (err == nil || apierrors.IsNotFound(err))
	})
	if len(pods.Items) == 0 {
		return
	}

	only.Watch = true
	only.ResourceVersion = pods.ResourceVersion
	only.TimeoutSeconds = new(int64(watchSeconds))
	stream, err := c.request(http.MethodGet, "pods", "").VersionedParams(only, c.codec).Watch(ctx)
	if err != nil {
		return // The next reading finds out whether the API server is away.
	}
	defer stream.Stop()
	for event := range stream.ResultChan() {
		if pod, ok := event.Object.(*core.Pod); ok {
			w.note(func(s *sighting) {
				s.pod = pod
				s.deleted = event.Type == watch.Deleted
			})
		}
	}
}

// until asks at each change, and at least once a second, whether the wait is over.
func (w *watcher) until(ctx context.Context, over func(sighting) (bool, error)) error {
	for ctx.Err() == nil {
		seen := w.look()
		done, err := over(seen)
		if done || err != nil {
			return err
		}
		notify.Signal(seen.superseded).Raised(ctx, time.Second)
	}
	return context.Cause(ctx)
}

func (s sighting) condition(kind core.PodConditionType) core.PodCondition {
	for _, c := range s.pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return core.PodCondition{}
}

func (s sighting) containers() []core.ContainerStatus {
	status := &s.pod.Status
	return slices.Concat(status.InitContainerStatuses, status.ContainerStatuses, status.EphemeralContainerStatuses)
}

func (s sighting) container(name string) core.ContainerStatus {
	for _, c := range s.containers() {
		if c.Name == name {
			return c
		}
	}
	return core.ContainerStatus{}
}

// allStarted reports whether the kubelet has reported the pod's containers, and none of them waits to start.
func (s sighting) allStarted() bool {
	isWaiting := func(c core.ContainerStatus) bool { return c.State.Waiting != nil }
	return len(s.pod.Status.ContainerStatuses) > 0 && !slices.ContainsFunc(s.containers(), isWaiting)
}
