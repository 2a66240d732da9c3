package host

import (
	"baton/internal/base/filetree"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
)

// worthKeeping is the number of files from which mending a copy clearly costs less than making one.
const worthKeeping = 1000

// copied is a large folder that a sandbox was given.
type copied struct {
	from, dir string
	identity  fs.FileInfo
	census    *filetree.Census
}

// spare is what a finished job left untouched of such a copy.
type spare struct {
	from, dir string
	census    *filetree.Census
	// gather returns once the files are in dir.
	gather func() error
}

// spares pass copies from job to job, so that there are only as many as jobs run at once.
type spares struct {
	mu      sync.Mutex
	waiting []spare
}

func (s *spares) add(kept spare) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting = append(s.waiting, kept)
}

func (s *spares) take(from string) (taken spare, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.waiting, func(kept spare) bool { return kept.from == from })
	if i >= 0 {
		taken = s.waiting[i]
		s.waiting = slices.Delete(s.waiting, i, i+1)
	}
	return taken, i >= 0
}

// copyReusing is filetree.Copy from a spare, if there is one. It returns the copy if that is worth keeping.
func (e *Executor) copyReusing(ctx context.Context, from, dir string) (*copied, error) {
	if present, _ := os.ReadDir(dir); len(present) > 0 {
		return nil, filetree.Copy(ctx, from, dir)
	}
	fill := filetree.Copy
	kept, ok := e.spares.take(from)
	if ok {
		// What cannot be moved is copied. The folder itself stays, since a container may have it mounted.
		if kept.gather() == nil && os.MkdirAll(dir, 0o777) == nil {
			fill = filetree.Complete
			entries, _ := os.ReadDir(kept.dir)
			for _, entry := range entries {
				_ = os.Rename(filepath.Join(kept.dir, entry.Name()), filepath.Join(dir, entry.Name()))
			}
		}
		e.Discard(kept.dir)
	}
	if err := fill(ctx, from, dir); err != nil {
		return nil, err
	}
	identity, _ := os.Lstat(dir)
	if census, err := filetree.TakeCensus(dir, from, kept.census); err == nil && census.Len() >= worthKeeping {
		return &copied{from, dir, identity, census}, nil
	}
	return nil, nil
}

// keep moves a copy out of a closed sandbox, unless the job has put something else in its place.
func (e *Executor) keep(c *copied) {
	work, err := os.OpenRoot(e.WorkDir) // which follows no link of the job's to the outside
	if err != nil {
		return
	}
	defer work.Close()
	inside, _ := filepath.Rel(e.WorkDir, c.dir)
	name := "spare-" + rand.Text()
	if now, err := work.Lstat(inside); err != nil || !now.IsDir() || !os.SameFile(now, c.identity) || work.Rename(inside, name) != nil {
		return
	}
	used := filepath.Join(e.WorkDir, name)
	kept := spare{from: c.from, dir: used + "-untouched", census: c.census}
	kept.gather = sync.OnceValue(func() error {
		defer e.Discard(used)
		if mayBeMounted(name) {
			return errors.New("a container that outlives its job could still write there")
		}
		return c.census.Salvage(used, kept.dir)
	})
	e.spares.add(kept)
	e.removals.Go(func() error {
		_ = kept.gather() // so that the job's own files take no room meanwhile; whoever takes it sees the error
		return nil
	})
}

// mayBeMounted looks for a folder's unique name in the mounts of every process. Only Linux tells them.
func mayBeMounted(name string) bool {
	tables, _ := filepath.Glob("/proc/[1-9]*/mountinfo") // the pattern is valid
	return !slices.Contains(tables, "/proc/1/mountinfo") || slices.ContainsFunc(tables, func(path string) bool {
		table, _ := os.ReadFile(path) // the process may have ended
		return bytes.Contains(table, []byte(name))
	})
}

func (e *Executor) discardSpares() {
	e.spares.mu.Lock()
	defer e.spares.mu.Unlock()
	for _, kept := range e.spares.waiting {
		_ = kept.gather() // which must not be under way
		e.Discard(kept.dir)
	}
	e.spares.waiting = nil
}
