package kube

import (
	"baton/internal/base/notify"
	"baton/internal/engine/result"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// createPod creates the pod and its Secret, and starts to follow the pod.
func (s *podSandbox) createPod(ctx context.Context, d *draft) error {
	// The Secret comes first, since a kubelet that misses it waits long before it looks again.
	secret := d.secret()
	if secret != nil {
		if err := s.createSecret(ctx, secret); err != nil {
			return refused(err)
		}
	}
	created, err := s.createWithinQuota(ctx, d.pod)
	if err != nil {
		return err
	}
	s.pod.note(func(seen *sighting) { seen.pod = created })
	s.working.Go(func() { s.pod.follow(s.lifetime, s.cluster, s.name) })
	if secret == nil {
		return nil
	}

	// With the pod as its owner, the Secret is deleted with it.
	change := map[string]meta.ObjectMeta{"metadata": {OwnerReferences: s.ownedByPod()}}
	patch, _ := json.Marshal(change) // Plain data always encodes.
	return refused(patiently(ctx, func() error {
		return do(ctx, s.cluster.patch(types.MergePatchType, "secrets", s.name).Body(patch), nil)
	}))
}

// createWithinQuota creates a pod, and waits for as long as the namespace's quota has no room for it.
func (s *podSandbox) createWithinQuota(ctx context.Context, pod *core.Pod) (*core.Pod, error) {
	const pollInterval = 2 * time.Second
	for {
		created := &core.Pod{}
		err := s.cluster.create(ctx, "pods", pod, created, s.name)
		if err == nil {
			return created, nil
		}
		if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "exceeded quota") {
			return nil, refused(err)
		}
		_, quota, _ := strings.Cut(err.Error(), "exceeded quota: ")
		s.wait("the namespace has no room in the quota " + quota)
		if !notify.Sleep(ctx, pollInterval) {
			return nil, context.Cause(ctx)
		}
	}
}

// createSecret creates a Secret that Close will delete.
func (s *podSandbox) createSecret(ctx context.Context, secret *core.Secret) error {
	s.mu.Lock()
	s.secrets = append(s.secrets, secret.Name)
	s.mu.Unlock()
	return s.cluster.create(ctx, "secrets", secret, nil, secret.Name)
}

func (s *podSandbox) ownedByPod() []meta.OwnerReference {
	return []meta.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: s.name, UID: s.pod.look().pod.UID}}
}

// wait tells the job what its pod waits for, if that has changed. An empty reason means that the wait is over.
func (s *podSandbox) wait(reason string) {
	if reason != s.reason {
		s.reason = reason
		s.request.Waiting(reason)
	}
}

// awaitContainers returns once the pod's containers have all started.
func (s *podSandbox) awaitContainers(ctx context.Context, d *draft) error {
	const firstEventsAfter = 5 * time.Second
	const eventsInterval = 10 * time.Second
	told := map[string]bool{}
	nextEvents := time.Now().Add(firstEventsAfter)
	triedEarly := s.hasAgent
	return s.pod.until(ctx, func(seen sighting) (bool, error) {
		s.wait(seen.queued())
		if fault := s.failureToStart(seen, d.locations); fault != nil {
			return false, fault
		}
		if seen.allStarted() {
			return true, nil
		}
		if seen.pod.Spec.NodeName == "" {
			return false, nil
		}

		if !triedEarly {
			triedEarly = true
			s.hasAgent = s.sendAgentEarly(ctx)
			// If the agent got in, the job's container has started, whatever the kubelet has reported.
			return s.hasAgent && len(d.pod.Spec.Containers) == 1, nil
		}
		if time.Now().After(nextEvents) {
			nextEvents = time.Now().Add(eventsInterval)
			s.tellEvents(ctx, told)
		}
		return false, nil
	})
}

// failureToStart returns why the pod will never be ready for the job, or nil while it may be.
func (s *podSandbox) failureToStart(seen sighting, locations map[string]string) *result.Fault {
	// When the whole pod is ending, that explains a container's exit. The health check judges a service's exit.
	podIsEnding := seen.pod.Status.Reason != "" || seen.pod.DeletionTimestamp != nil
	for _, c := range seen.containers() {
		if fault := startFault(c, locations[c.Name]); fault != nil {
			return fault
		}
		ended := c.State.Terminated
		if ended != nil && ended.ExitCode != 0 && !podIsEnding && !strings.HasPrefix(c.Name, servicePrefix) {
			const exited = "The pod's container '%s' exited with code %d before the job began"
			fault := mistake(locations[c.Name], "", exited, c.Name, ended.ExitCode)
			fault.Evidence = s.cluster.lastLines(s.name, c.Name)
			return fault
		}
	}
	return seen.ending()
}

// tellEvents logs what a pod's status does not say of a slow start: a pull, a volume that will not mount.
func (s *podSandbox) tellEvents(ctx context.Context, told map[string]bool) {
	var events core.EventList
	only := &meta.ListOptions{FieldSelector: "involvedObject.name=" + s.name}
	_ = s.cluster.list(ctx, "events", only, &events) // The events only explain the wait.
	for _, e := range events.Items {
		// The pod's status says why it cannot be scheduled.
		worthTelling := e.Reason == "Pulling" || e.Type == core.EventTypeWarning && e.Reason != "FailedScheduling"
		if worthTelling && !told[e.Message] {
			told[e.Message] = true
			s.lastEvent = e.Message
			s.request.Log(e.Message)
		}
	}
}

// start creates the pod and gets the agent into it, within the time that a pod may be pending.
func (s *podSandbox) start(ctx context.Context, d *draft) error {
	starting, done := context.WithTimeout(ctx, s.cluster.PendingTimeout)
	defer done()
	err := s.bringUp(starting, d)
	if err == nil {
		return nil
	}
	timedOut := errors.Is(err, context.DeadlineExceeded) || starting.Err() != nil && s.pod.look().pod != nil
	if !timedOut {
		return err
	}

	message := fmt.Sprintf("The job could not start in %v", s.cluster.PendingTimeout)
	if why := cmp.Or(s.reason, s.lastEvent); why != "" {
		message += ": " + why
	}
	return &result.Fault{
		Cause:   result.CauseTimeout,
		Message: strings.TrimSuffix(message, ": "),
		Advice:  "see the pod's template, or raise the runner's --pending-timeout",
	}
}

func (s *podSandbox) bringUp(ctx context.Context, d *draft) error {
	if err := s.createPod(ctx, d); err != nil {
		return err
	}
	s.request.Log("Pod: " + s.name)
	if err := s.awaitContainers(ctx, d); err != nil {
		return err
	}
	if s.hasAgent {
		return nil
	}
	return s.sendAgent(ctx)
}
