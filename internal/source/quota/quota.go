// Package quota bounds the folders in which Baton keeps what it can fetch again, and removes what killed downloads left there.
package quota

import (
	"baton/internal/base/filelock"
	"baton/internal/base/filetree"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// The default quotas, in bytes.
const (
	DefaultActions = 10 << 30
	DefaultMirrors = 50 << 30
)

// How filetree.Install names the files beside a folder.
const (
	lockSuffix     = ".lock"
	partialSuffix  = ".partial"
	downloadSuffix = ".download"
)

// MarkUsed records a use of a folder, in its time of modification. It fails if the folder has been removed.
func MarkUsed(dir string) error {
	err := os.Chtimes(dir, time.Time{}, time.Now())
	if errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil // A folder that cannot be changed cannot be removed either.
}

// Find returns the paths under root that match a pattern of path.Match. Root itself is no pattern.
func Find(root, pattern string) []string {
	names, _ := fs.Glob(os.DirFS(root), pattern) // The patterns are Baton's own.
	for i, name := range names {
		names[i] = filepath.Join(root, filepath.FromSlash(name))
	}
	return names
}

// RemoveUnfinished removes those of the paths that are left of a download which nobody is making any more.
func RemoveUnfinished(paths []string) error {
	var failures []error
	for _, path := range paths {
		dir, unfinished := folderOfUnfinished(path)
		if !unfinished {
			continue
		}
		if lock, err := filelock.Try(dir + lockSuffix); err == nil {
			failures = append(failures, filetree.Remove(path), lock.Close())
		}
	}
	return errors.Join(failures...)
}

// folderOfUnfinished returns the folder that a temporary path was to become. It reports false for any other path.
func folderOfUnfinished(path string) (string, bool) {
	for _, suffix := range []string{partialSuffix, downloadSuffix, partialSuffix + ".zip"} {
		if dir, found := strings.CutSuffix(path, suffix); found {
			return dir, true
		}
	}
	return "", false
}

// Rule says what Trim may keep.
type Rule struct {
	Bytes int64
	// Grace is how long a folder stays after its last use, whatever the quota.
	Grace time.Duration
	// Needed reports whether a folder must stay. It may be nil.
	Needed func(dir string) bool
	// Guard, if set, is held from the call of Needed until the folder has lost its name.
	Guard sync.Locker
}

// folder is one thing that is kept.
type folder struct {
	dir  string
	used time.Time
	size int64
}

// Trim removes the folders among the paths that were unused longest, until the others fit the rule.
// The last one used always stays, or else one that is larger than the quota would be fetched for every job.
func Trim(paths []string, rule Rule) error {
	failures := []error{RemoveUnfinished(paths)}
	folders, total := measure(paths)
	for i := 0; i < len(folders)-1 && total > rule.Bytes; i++ {
		removed, err := rule.remove(folders[i].dir)
		failures = append(failures, err)
		if removed {
			total -= folders[i].size
		}
	}
	return errors.Join(failures...)
}

// measure returns the finished folders among the paths, the one unused longest first, and their size.
func measure(paths []string) (folders []folder, total int64) {
	for _, path := range paths {
		info, err := os.Lstat(path)
		if _, unfinished := folderOfUnfinished(path); err != nil || !info.IsDir() || unfinished {
			continue
		}
		f := folder{dir: path, used: info.ModTime(), size: sizeOf(path)}
		folders = append(folders, f)
		total += f.size
	}
	slices.SortFunc(folders, func(a, b folder) int { return a.used.Compare(b.used) })
	return folders, total
}

// sizeOf counts each file and folder as a block at least, since an action can have thousands of tiny files.
func sizeOf(dir string) int64 {
	const block = 4096
	var size int64
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, _ error) error { // What has gone meanwhile has no size.
		if entry == nil {
			return nil
		}
		if info, err := entry.Info(); err == nil {
			size += max(info.Size(), block)
		}
		return nil
	})
	return size
}

// remove removes a folder unless it is in use, and reports whether it did.
// The folder is renamed first, so that one that has its name is always whole.
func (r Rule) remove(dir string) (bool, error) {
	lock, err := filelock.Try(dir + lockSuffix)
	if errors.Is(err, filelock.ErrHeld) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer lock.Close()
	retired, err := r.retire(dir)
	if !retired {
		return false, err
	}
	err = filetree.Remove(dir + partialSuffix)
	_ = os.Remove(lock.Name()) // Windows refuses, and keeps an empty file.
	return true, err
}

func (r Rule) retire(dir string) (bool, error) {
	if r.Guard != nil {
		r.Guard.Lock()
		defer r.Guard.Unlock()
	}
	info, err := os.Lstat(dir) // Another process may have removed it.
	if err != nil || time.Since(info.ModTime()).Abs() < r.Grace || r.Needed != nil && r.Needed(dir) {
		return false, nil
	}
	err = os.Rename(dir, dir+partialSuffix)
	return err == nil, err
}
