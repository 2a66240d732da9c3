package docker

import (
	"baton/internal/base/filetree"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/client"
)

// DefaultImageQuota is the most that the images which Baton has pulled or built may take, in bytes.
const DefaultImageQuota = 100 << 30

// imageGrace is how long an image stays after a job has asked for it. That job has noted its use by then.
const imageGrace = time.Minute

// Ledger is a folder with a file for each image that Baton has brought to the engine, and so may remove again.
// The file's time of modification is the image's last use. The ledger "" records nothing.
type Ledger string

// ledgerEntry is the content of a ledger's file.
type ledgerEntry struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	Size int64  `json:"size"`
	used time.Time
}

func (l Ledger) path(id string) string {
	return filepath.Join(string(l), strings.ReplaceAll(id, ":", "-")+".json")
}

func (l Ledger) has(id string) bool {
	_, err := os.Stat(l.path(id))
	return l != "" && err == nil
}

func (l Ledger) markUsed(id string) {
	if l != "" {
		_ = os.Chtimes(l.path(id), time.Time{}, time.Now()) // The image may not be Baton's.
	}
}

// add records an image. One that cannot be recorded only stays for good.
func (l Ledger) add(added image) {
	if l != "" {
		entry, _ := json.Marshal(ledgerEntry{ID: added.id, Name: added.name, Size: added.size})
		_ = filetree.WriteAtomically(l.path(added.id), entry)
	}
}

// entries returns the images, the one unused longest first.
func (l Ledger) entries() []ledgerEntry {
	var entries []ledgerEntry
	files, _ := os.ReadDir(string(l)) // Before the first pull there is no such folder.
	for _, file := range files {
		var entry ledgerEntry
		text, _ := os.ReadFile(filepath.Join(string(l), file.Name())) // Another process may have removed it.
		if info, err := file.Info(); err == nil && json.Unmarshal(text, &entry) == nil {
			entry.used = info.ModTime()
			entries = append(entries, entry)
		}
	}
	slices.SortFunc(entries, func(a, b ledgerEntry) int { return a.used.Compare(b.used) })
	return entries
}

// TrimImages removes the ledger's images that were unused longest, until the others fit the quota. It keeps the last one used,
// those that a container has, and those of the work folders under jobsDir. It reaches the engine only to remove some.
func (c Config) TrimImages(ctx context.Context, jobsDir string) error {
	if c.ImageQuota == 0 || c.Offline { // Offline, none could be pulled again.
		return nil
	}
	return c.Ledger.trim(ctx, c.ImageQuota, jobsDir)
}

func (l Ledger) trim(ctx context.Context, quota int64, jobsDir string) error {
	entries := l.entries()
	var total int64
	for _, entry := range entries {
		total += entry.Size
	}
	if total <= quota || len(entries) < 2 {
		return nil
	}
	ctx, stop := context.WithTimeout(ctx, cleanupTime)
	defer stop()
	engine, err := Connect(ctx)
	if err != nil {
		return nil // An engine that is off gets no new images either.
	}
	defer engine.Close()

	for i := 0; i < len(entries)-1 && total > quota; i++ {
		entry := entries[i]
		if l.isInUse(entry.ID, jobsDir) {
			continue
		}
		err := removeImage(ctx, engine, entry)
		if cerrdefs.IsConflict(err) { // A container has it.
			continue
		}
		if err != nil && !cerrdefs.IsNotFound(err) {
			return fmt.Errorf("remove the image %s: %w", entry.Name, err)
		}
		total -= entry.Size
		if err := os.Remove(l.path(entry.ID)); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (l Ledger) isInUse(id, jobsDir string) bool {
	if info, err := os.Stat(l.path(id)); err != nil || time.Since(info.ModTime()).Abs() < imageGrace {
		return true
	}
	jobs, _ := os.ReadDir(jobsDir) // There may be none.
	return slices.ContainsFunc(jobs, func(job os.DirEntry) bool {
		used, _ := os.ReadFile(filepath.Join(jobsDir, job.Name(), usedFile))
		return strings.Contains(string(used), id)
	})
}

// removeImage removes the name that Baton gave an image. The engine deletes the image unless it has another name.
func removeImage(ctx context.Context, engine *client.Client, entry ledgerEntry) error {
	options := client.ImageRemoveOptions{PruneChildren: true}
	named, err := engine.ImageInspect(ctx, entry.Name)
	if err == nil && named.ID == entry.ID {
		_, err := engine.ImageRemove(ctx, entry.Name, options)
		return err
	}
	// The name has passed to a newer image. Any name that this one has now is somebody else's.
	found, err := engine.ImageInspect(ctx, entry.ID)
	if err != nil || len(found.RepoTags) > 0 {
		return err
	}
	_, err = engine.ImageRemove(ctx, entry.ID, options)
	return err
}

// claim notes that a job is about to use an image, so that it is not removed meanwhile. It passes its arguments on.
func (e *Executor) claim(wanted image, err error) (image, error) {
	if err == nil {
		e.Ledger.markUsed(wanted.id)
		e.noteUse(wanted.id)
	}
	return wanted, err
}

// imageIDs returns the ids of all of the engine's images.
func (e *Executor) imageIDs() (map[string]bool, error) {
	engine, err := e.engine()
	if err != nil {
		return nil, err
	}
	listed, err := engine.ImageList(e.lifetime, client.ImageListOptions{})
	if err != nil {
		return nil, engineFault("Cannot list the engine's images", err)
	}
	ids := map[string]bool{}
	for _, item := range listed.Items {
		ids[item.ID] = true
	}
	return ids, nil
}

// bring calls obtain to pull or build an image, and records the image if the engine did not have it before.
// Replaced is the id that the name had, or "". A name that was somebody else's stays so.
func (e *Executor) bring(name, replaced string, obtain func() error) (image, error) {
	before, err := e.imageIDs()
	if err != nil {
		return image{}, err
	}
	if err := obtain(); err != nil {
		return image{}, err
	}
	brought, err := e.lookUp(e.lifetime, name)
	if err == nil && !before[brought.id] && (replaced == "" || e.Ledger.has(replaced)) {
		e.Ledger.add(brought)
	}
	return brought, err
}
