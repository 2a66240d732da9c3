package kube

import (
	"baton/internal/base/filetree"
	"baton/internal/sandbox/agent"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"time"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const noteFile = "pod.json"

// note lets the runner's watchdog find a job's pod. Agent is empty until that runs.
type note struct {
	Namespace, Name string
	Agent           []string
}

func (s *podSandbox) leaveNote() error {
	n := note{Namespace: s.cluster.Namespace, Name: s.name}
	if s.Client != nil {
		n.Agent = s.agent
	}
	text, _ := json.Marshal(n) // plain data
	return filetree.WriteAtomically(filepath.Join(s.dir, noteFile), text)
}

func (s *podSandbox) removeNote() error { return filetree.Remove(filepath.Join(s.dir, noteFile)) }

// Stray is the pod, if there is one, of the job in a folder.
type Stray string

func (dir Stray) act(do func(context.Context, *Cluster, note) error) error {
	var n note
	text, err := os.ReadFile(filepath.Join(string(dir), noteFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err = errors.Join(err, json.Unmarshal(text, &n)); err != nil {
		return err
	}
	c, err := Connect(Config{Namespace: n.Namespace})
	if err != nil {
		return err
	}
	ctx, done := context.WithTimeout(context.Background(), 5*time.Second)
	defer done()
	return do(ctx, c, n)
}

// End deletes it.
func (dir Stray) End() error {
	return dir.act(func(ctx context.Context, c *Cluster, n note) error {
		return errors.Join(c.delete(ctx, "pods", n.Name), c.delete(ctx, "secrets", n.Name))
	})
}

// Suspend stops its steps where they are.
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

// owner has the cluster delete a runner's pods with the runner's own, where the downward API names that.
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

// Sweep deletes any runner's pods whose agents have long ended, as they do without a runner. With own, it also deletes all of this runner's name.
func (c *Cluster) Sweep(ctx context.Context, own bool) error {
	const grace = 3 * time.Minute // in which a live runner reads why
	var pods core.PodList
	err := do(ctx, c.request(http.MethodGet, "pods", "").VersionedParams(&meta.ListOptions{LabelSelector: runnerLabel}, c.codec), &pods)
	for i, pod := range pods.Items {
		seen := sighting{Pod: &pods.Items[i]}
		ended := seen.container(jobContainer).State.Terminated
		abandoned := ended != nil && time.Since(ended.FinishedAt.Time) > grace ||
			seen.queued() == "" && pod.Status.Phase != core.PodRunning && time.Since(pod.CreationTimestamp.Time) > max(c.PendingTimeout, 24*time.Hour)+grace
		if pod.DeletionTimestamp == nil && (abandoned || own && pod.Labels[runnerLabel] == runnerMark(c.Runner)) {
			deleting, done := context.WithTimeout(ctx, requestTimeout)
			err = errors.Join(err, c.delete(deleting, "pods", pod.Name))
			done()
		}
	}
	return err
}
