package daemon

import (
	"baton/internal/base/notify"
	"baton/internal/source/git"
	"baton/internal/source/node"
	"baton/internal/source/quota"
	"errors"
	"os"
	"sync"
	"time"
)

const (
	// trimInterval is how long an idle runner waits before it looks again at what it keeps.
	trimInterval = 10 * time.Minute
	// restPerWork keeps those looks to a small part of the runner's time, however short its jobs are.
	restPerWork = 100
)

// Quotas are the most that a runner keeps of what it can fetch again, in bytes. Zero is no limit.
type Quotas struct{ Mirrors, Actions int64 }

// holds counts the running jobs that use each mirror and action.
type holds struct {
	mu     sync.Mutex
	counts map[string]int
}

// take keeps a folder from being removed, until the result is called.
func (h *holds) take(dir string) (release func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.counts == nil {
		h.counts = map[string]int{}
	}
	h.counts[dir]++
	return func() {
		_ = quota.MarkUsed(dir) // Its fetch may have failed.
		h.mu.Lock()
		defer h.mu.Unlock()
		h.counts[dir]--
		if h.counts[dir] == 0 {
			delete(h.counts, dir)
		}
	}
}

// isHeld must be called with the lock held.
func (h *holds) isHeld(dir string) bool { return h.counts[dir] > 0 }

// watchCaches keeps the mirrors, actions and images within their quotas. It looks at the start, and after jobs.
func (d *Daemon) watchCaches() {
	for {
		began := time.Now()
		if err := notify.Contain(d.trimCaches); err != nil && d.lifetime.Err() == nil {
			d.config.Log.Warn("removing unused mirrors, actions and images failed", "error", err)
		}
		rest := min(max(restPerWork*time.Since(began), time.Second), trimInterval)
		if !notify.Sleep(d.lifetime, rest) || !d.jobEnded.Wait(d.lifetime, trimInterval) {
			return
		}
	}
}

func (d *Daemon) trimCaches() error {
	for _, dir := range quota.Find(d.path(mirrorsFolder), "*/*.git") {
		git.Mirror(dir).Tidy()
	}
	failures := []error{
		node.RemoveUnfinished(d.path(toolsFolder)),
		d.trimFolders(quota.Find(d.path(actionsFolder), "*/*/*"), d.config.Quotas.Actions),
		d.trimFolders(quota.Find(d.path(mirrorsFolder), "*/*"), d.config.Quotas.Mirrors),
		d.config.Settings.Docker.TrimImages(d.lifetime, d.path(jobsFolder)),
	}
	for _, dir := range quota.Find(d.path(mirrorsFolder), "*/*.git") {
		failures = append(failures, d.compact(git.Mirror(dir)))
	}
	return errors.Join(failures...)
}

// trimFolders keeps less than the quota on a disk that is so full that the runner gets no jobs.
func (d *Daemon) trimFolders(paths []string, bytes int64) error {
	if bytes == 0 {
		return quota.RemoveUnfinished(paths)
	}
	if d.config.Health.diskProblem(d.readings()) != "" {
		bytes = 0
	}
	return quota.Trim(paths, quota.Rule{Bytes: bytes, Needed: d.holds.isHeld, Guard: &d.holds.mu})
}

var errMirrorInUse = errors.New("a job uses the mirror")

// compact removes the commits that no branch or tag leads to any more. A job that needs one fetches it from the server.
func (d *Daemon) compact(mirror git.Mirror) error {
	info, err := os.Stat(string(mirror))
	if err != nil || !mirror.IsDueForCompacting() {
		return err
	}
	defer func() { _ = os.Chtimes(string(mirror), time.Time{}, info.ModTime()) }() // Compacting is no use of the mirror.
	// A job that comes later waits for the mirror's lock before it reads anything.
	err = mirror.Compact(d.lifetime, func() ([]string, error) {
		d.holds.mu.Lock()
		defer d.holds.mu.Unlock()
		if d.holds.isHeld(string(mirror)) {
			return nil, errMirrorInUse
		}
		return nil, nil
	})
	if errors.Is(err, errMirrorInUse) {
		return nil
	}
	return err
}
