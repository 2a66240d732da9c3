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
	*core.Pod
	// deleted says that it is no more, and away that the API server does not answer.
	deleted, away bool
	// superseded is closed when there is a later one.
	superseded chan struct{}
}

// watcher follows one pod through any absence of the API server.
type watcher struct {
	mu   sync.Mutex
	last sighting
}

func (w *watcher) look() sighting {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.last
}

func (w *watcher) note(change func(*sighting)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.last.superseded != nil {
		close(w.last.superseded)
	}
	w.last.superseded = make(chan struct{})
	change(&w.last)
}

// follow reads the pod afresh before each watch, so that it misses nothing however old its version has become.
func (w *watcher) follow(ctx context.Context, c *Cluster, name string) {
	for again := true; again && !w.look().deleted; again = notify.Sleep(ctx, time.Second/4) {
		var pods core.PodList
		only := &meta.ListOptions{FieldSelector: "metadata.name=" + name}
		err := do(ctx, c.request(http.MethodGet, "pods", "").VersionedParams(only, c.codec), &pods)
		w.note(func(s *sighting) {
			s.away = err != nil
			if len(pods.Items) > 0 {
				s.Pod = &pods.Items[0]
			}
			s.deleted = len(pods.Items) == 0 && (err == nil || apierrors.IsNotFound(err))
		})
		if len(pods.Items) == 0 {
			continue
		}
		only.Watch = true
		only.ResourceVersion = pods.ResourceVersion
		only.TimeoutSeconds = new(int64(300))
		if stream, err := c.request(http.MethodGet, "pods", "").VersionedParams(only, c.codec).Watch(ctx); err == nil {
			for event := range stream.ResultChan() {
				if pod, ok := event.Object.(*core.Pod); ok {
					w.note(func(s *sighting) {
						s.Pod = pod
						s.deleted = event.Type == watch.Deleted
					})
				}
			}
			stream.Stop()
		}
	}
}

// until asks at each change, and at least once a second, whether the wait is over.
func (w *watcher) until(ctx context.Context, over func(sighting) (bool, error)) error {
	for ctx.Err() == nil {
		seen := w.look()
		if done, err := over(seen); done || err != nil {
			return err
		}
		notify.Signal(seen.superseded).Raised(ctx, time.Second)
	}
	return context.Cause(ctx)
}

func (s sighting) condition(kind core.PodConditionType) core.PodCondition {
	for _, c := range s.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return core.PodCondition{}
}

func (s sighting) containers() []core.ContainerStatus {
	return slices.Concat(s.Status.InitContainerStatuses, s.Status.ContainerStatuses, s.Status.EphemeralContainerStatuses)
}

func (s sighting) container(name string) core.ContainerStatus {
	for _, c := range s.containers() {
		if c.Name == name {
			return c
		}
	}
	return core.ContainerStatus{}
}
