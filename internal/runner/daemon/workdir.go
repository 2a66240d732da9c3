package daemon

import (
	"baton/internal/base/filelock"
	"baton/internal/base/filetree"
	"baton/internal/sandbox/host"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"
)

// The folders in the work folder: for the jobs' workspaces, for their logs, for the tool cache, and for what jobs fetch.
const (
	jobsFolder    = "jobs"
	spoolFolder   = "spool"
	toolsFolder   = "tools"
	mirrorsFolder = "mirrors"
	actionsFolder = "actions"
	imagesFolder  = "images"
)

// path returns a path in the work folder.
func (d *Daemon) path(elem ...string) string {
	return filepath.Join(d.config.WorkDir, filepath.Join(elem...))
}

// occupy makes the work folder this process's. It returns no lock, and no error, if the daemon was told to stop meanwhile.
func (d *Daemon) occupy(ctx context.Context) (*os.File, error) {
	if err := d.makeFolders(); err != nil {
		return nil, fmt.Errorf("make the work folder: %w", err)
	}

	announce := sync.OnceFunc(func() {
		d.config.Log.Info("waiting for an earlier runner, which takes jobs with its old flags until it is next idle")
	})
	began := time.Now()
	for {
		lock, err := filelock.Try(d.path("lock"))
		if !errors.Is(err, filelock.ErrHeld) {
			return lock, err
		}
		if !d.config.Successor {
			return nil, fmt.Errorf("another runner works in %s; give this one another --work-dir", d.config.WorkDir)
		}
		if !d.changed.Wait(ctx, 100*time.Millisecond) || d.unwanted() {
			return nil, nil
		}
		if time.Since(began) > time.Second {
			announce()
		}
	}
}

func (d *Daemon) makeFolders() error {
	if err := os.MkdirAll(d.config.WorkDir, 0o700); err != nil {
		return err
	}
	for _, folder := range []string{jobsFolder, spoolFolder, toolsFolder} {
		if err := os.MkdirAll(d.path(folder), 0o777); err != nil {
			return err
		}
	}
	resolved, err := filepath.EvalSymlinks(d.config.WorkDir) // This makes $GITHUB_WORKSPACE equal `pwd -P`.
	if err != nil {
		return err
	}
	d.config.WorkDir = resolved
	return nil
}

// loadKey takes the key that makes this the same runner after a restart. The first start makes one.
func (d *Daemon) loadKey() error {
	secret, err := os.ReadFile(d.path("key"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("read the runner's key: %w", err)
	}
	if len(secret) == 0 {
		return d.replaceKey()
	}
	d.useKey(secret)
	return nil
}

// replaceKey makes this another runner in the server's eyes. The new key is in use even if it cannot be stored.
func (d *Daemon) replaceKey() error {
	secret := []byte(rand.Text())
	d.useKey(secret)
	if err := filetree.WriteAtomically(d.path("key"), secret); err != nil {
		return fmt.Errorf("store the runner's key: %w", err)
	}
	return nil
}

// useKey mixes the name into the key, so that copies of a machine under other names are other runners.
func (d *Daemon) useKey(secret []byte) {
	key := fmt.Sprintf("%x", sha256.Sum256([]byte(string(secret)+d.config.Name)))
	d.key.Store(&key)
}

// tidy clears up after a daemon that was killed.
// It sends the ends of its logs, if the server still takes them, and removes its jobs' folders.
func (d *Daemon) tidy(ctx context.Context) {
	sending, done := context.WithTimeout(ctx, lastWords)
	defer done()
	sendAndRemove := func(path string) error {
		d.uploadLeftover(sending, path)
		return os.Remove(path)
	}
	err := errors.Join(eachEntry(d.path(spoolFolder), sendAndRemove), eachEntry(d.path(jobsFolder), d.removeLeftover))
	if err != nil {
		d.config.Log.Error("clearing up after the last runner failed", "error", err)
	}
}

// removeLeftover removes the folder of a job that a killed daemon had. If it stays, no new job gets its number.
func (d *Daemon) removeLeftover(dir string) error {
	host.EndStrays(dir)
	removal := removeJob(dir)
	if _, err := os.Stat(dir); err == nil {
		number, _ := strconv.Atoi(filepath.Base(dir)) // A folder of another name is in no job's way.
		d.folders[number] = true
	}
	return removal
}

// eachEntry acts on everything in a folder, and goes on after a failure.
func eachEntry(dir string, act func(path string) error) error {
	entries, err := os.ReadDir(dir)
	failures := []error{err}
	for _, entry := range entries {
		failures = append(failures, act(filepath.Join(dir, entry.Name())))
	}
	return errors.Join(failures...)
}
