package history

import (
	"baton/internal/base/filetree"
	"baton/internal/engine/diagnose/baseline"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"
)

// MaxPasses is how many jobs have the sketch of their last pass kept. Those that passed longest ago go first.
const MaxPasses = 2000

// Passes keeps one file for each job. A file is replaced in one move, so several runs can share the folder without a lock.
type Passes struct {
	dir string
	// grew says that this process has added a file.
	grew atomic.Bool
}

// OpenPasses returns the sketches in Baton's home.
func OpenPasses(home string) *Passes { return &Passes{dir: filepath.Join(home, "passes")} }

// Last returns the sketch that was last kept under a key, or nil if none can be read.
func (p *Passes) Last(key string) []byte {
	file, err := os.Open(filepath.Join(p.dir, key))
	if err != nil {
		return nil
	}
	defer file.Close()
	sketch, err := io.ReadAll(io.LimitReader(file, baseline.MaxSize))
	if err != nil {
		return nil
	}
	return sketch
}

// Keep replaces the sketch under a key.
func (p *Passes) Keep(key string, sketch []byte) error {
	path := filepath.Join(p.dir, key)
	last := p.Last(key)
	if last == nil {
		p.grew.Store(true)
		if err := os.MkdirAll(p.dir, 0o700); err != nil {
			return fmt.Errorf("make the folder for sketches: %w", err)
		}
	}
	// Most passes are like the one before, and replacing a file costs more than dating it.
	if bytes.Equal(last, sketch) && os.Chtimes(path, time.Time{}, time.Now()) == nil {
		return nil
	}
	if err := filetree.WriteAtomically(path, sketch); err != nil {
		return fmt.Errorf("store the sketch: %w", err)
	}
	return nil
}

// Prune removes the sketches that no longer fit. It has nothing to do unless Keep has added one.
func (p *Passes) Prune() error {
	if !p.grew.Load() {
		return nil
	}
	entries, _ := os.ReadDir(p.dir) // Keep has reported a folder that could not be made.
	if len(entries) <= MaxPasses {
		return nil
	}
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil { // Another run may have just removed it.
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, file := range files[min(MaxPasses, len(files)):] {
		if err := os.Remove(filepath.Join(p.dir, file.Name())); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("remove an old sketch: %w", err)
		}
	}
	return nil
}
