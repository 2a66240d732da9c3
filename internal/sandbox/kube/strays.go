package kube

import (
	"baton/internal/base/filetree"
	"baton/internal/sandbox/agent"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// noteFile, in a job's folder, holds a note as JSON.
const noteFile = "pod.json"

// note lets the runner's watchdog find a job's pod. Agent is the words that start the agent there, once that runs.
type note struct {
	Namespace, Name string
	Agent           []string
}

func (s *podSandbox) leaveNote() error {
	n := note{Namespace: s.cluster.Namespace, Name: s.name}
	if s.Client != nil {
		n.Agent = s.agent
	}
	text, _ := json.Marshal(n) // Plain data always encodes.
	return filetree.WriteAtomically(filepath.Join(s.dir, noteFile), text)
}

func (s *podSandbox) removeNote() error { return filetree.Remove(filepath.Join(s.dir, noteFile)) }

// Stray is the pod, if there is one, of the job in a folder.
type Stray string

// act calls do with the note in the folder and a connection to its cluster. Without a note it does nothing.
func (dir Stray) act(do func(context.Context, *Cluster, note) error) error {
	text, err := os.ReadFile(filepath.Join(string(dir), noteFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	var n note
	if err := json.Unmarshal(text, &n); err != nil {
		return fmt.Errorf("read the note of the pod in %s: %w", dir, err)
	}

	c, err := Connect(Config{Namespace: n.Namespace})
	if err != nil {
		return err
	}
	ctx, done := context.WithTimeout(context.Background(), briefRequest)
	defer done()
	return do(ctx, c, n)
}

// End deletes the pod and its Secret.
func (dir Stray) End() error {
	return dir.act(func(ctx context.Context, c *Cluster, n note) error {
		return errors.Join(c.delete(ctx, "pods", n.Name), c.delete(ctx, "secrets", n.Name))
	})
}

// Suspend stops the pod's steps where they are.
func (dir Stray) Suspend() error { return dir.signal("STOP") }

// Resume undoes Suspend.
func (dir Stray) Resume() error { return dir.signal("CONT") }

func (dir Stray) signal(name string) error {
	return dir.act(func(ctx context.Context, c *Cluster, n note) error {
		if n.Agent == nil {
			return nil
		}
		return c.exec(ctx, n.Name, jobContainer, append(n.Agent, agent.ModeSignal, name, "all"), nil, io.Discard)
	})
}

// owner returns the runner's own pod as the owner of the jobs' pods, so that the cluster deletes them with it.
// It returns nil unless the downward API names that pod, in the jobs' namespace.
func (c *Cluster) owner() []meta.OwnerReference {
	if uid := os.Getenv("BATON_POD_UID"); uid != "" && os.Getenv("BATON_POD_NAMESPACE") == c.Namespace {
		return []meta.OwnerReference{{
			APIVersion: "v1",
			Kind:       "Pod",
			Name:       os.Getenv("BATON_POD_NAME"),
			UID:        types.UID(uid),
		}}
	}
	return nil
}

// Sweep deletes the abandoned pods of any runner. With own, it also deletes every pod of a runner with this one's name.
func (c *Cluster) Sweep(ctx context.Context, own bool) error {
	var pods core.PodList
	if err := c.list(ctx, "pods", &meta.ListOptions{LabelSelector: runnerLabel}, &pods); err != nil {
		return err
	}
	var failures []error
	for i := range pods.Items {
		pod := &pods.Items[i]
		isOwn := pod.Labels[runnerLabel] == runnerMark(c.Runner)
		if pod.DeletionTimestamp == nil && (c.isAbandoned(pod) || own && isOwn) {
			deleting, done := context.WithTimeout(ctx, requestTimeout)
			failures = append(failures, c.delete(deleting, "pods", pod.Name))
			done()
		}
	}
	return errors.Join(failures...)
}

// isAbandoned reports whether a pod's agent has long ended, as it does without a runner, or has never started.
func (c *Cluster) isAbandoned(pod *core.Pod) bool {
	// A live runner reads within this time why its pod has ended.
	const grace = 3 * time.Minute
	// Another runner may let its pods be pending for longer than this one does.
	const longestPending = 24 * time.Hour

	seen := sighting{pod: pod}
	if ended := seen.container(jobContainer).State.Terminated; ended != nil && time.Since(ended.FinishedAt.Time) > grace {
		return true
	}
	stuck := seen.queued() == "" && pod.Status.Phase != core.PodRunning
	return stuck && time.Since(pod.CreationTimestamp.Time) > max(c.PendingTimeout, longestPending)+grace
}
