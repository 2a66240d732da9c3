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
	// identity tells whether dir is still the folder that was filled.
	identity fs.FileInfo
	census   *filetree.Census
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

// take removes and returns a spare copy of the folder from, if there is one.
func (s *spares) take(from string) (spare, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.waiting, func(kept spare) bool { return kept.from == from })
	if i < 0 {
		return spare{}, false
	}
	taken := s.waiting[i]
	s.waiting = slices.Delete(s.waiting, i, i+1)
	return taken, true
}

// moveInto moves as much of the spare into dir as it can. It reports false if it could not begin.
// The folder dir itself stays, since a container may have it mounted.
func (s spare) moveInto(dir string) bool {
	if err := s.gather(); err != nil {
		return false
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return false
	}
	entries, _ := os.ReadDir(s.dir)
	for _, entry := range entries {
		// What cannot be moved is copied later.
		_ = os.Rename(filepath.Join(s.dir, entry.Name()), filepath.Join(dir, entry.Name()))
	}
	return true
}

// copyReusing does what filetree.Copy does, but starts from a spare if there is one.
// It describes the new copy if that is worth keeping, and returns nil otherwise.
func (e *Executor) copyReusing(ctx context.Context, from, dir string) (*copied, error) {
	if present, _ := os.ReadDir(dir); len(present) > 0 {
		return nil, filetree.Copy(ctx, from, dir)
	}
	fill := filetree.Copy
	kept, ok := e.spares.take(from)
	if ok {
		if kept.moveInto(dir) {
			fill = filetree.Complete
		}
		e.Discard(kept.dir)
	}
	if err := fill(ctx, from, dir); err != nil {
		return nil, err
	}
	identity, _ := os.Lstat(dir)
	if census, err := filetree.TakeCensus(dir, from, kept.census); err == nil && census.Len() >= worthKeeping {
		return &copied{from: from, dir: dir, identity: identity, census: census}, nil
	}
	return nil, nil
}

// keep moves a copy out of a closed sandbox, unless the job has put something else in its place.
func (e *Executor) keep(c *copied) {
	// A Root follows no link that the job has made to the outside.
	work, err := os.OpenRoot(e.WorkDir)
	if err != nil {
		return
	}
	defer work.Close()
	inside, _ := filepath.Rel(e.WorkDir, c.dir)
	if now, err := work.Lstat(inside); err != nil || !now.IsDir() || !os.SameFile(now, c.identity) {
		return
	}
	name := "spare-" + rand.Text()
	if err := work.Rename(inside, name); err != nil {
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
		// Gathering at once frees the room of the job's own files. Whoever takes the spare sees the error.
		_ = kept.gather()
		return nil
	})
}

// mayBeMounted looks for a folder's unique name in the mounts of every process.
// It reports true where those cannot be seen, as on any system but Linux.
func mayBeMounted(name string) bool {
	tables, _ := filepath.Glob("/proc/[1-9]*/mountinfo") // The pattern is valid.
	if !slices.Contains(tables, "/proc/1/mountinfo") {
		return true
	}
	return slices.ContainsFunc(tables, func(path string) bool {
		table, _ := os.ReadFile(path) // The process may have ended.
		return bytes.Contains(table, []byte(name))
	})
}

func (e *Executor) discardSpares() {
	e.spares.mu.Lock()
	defer e.spares.mu.Unlock()
	for _, kept := range e.spares.waiting {
		_ = kept.gather() // This waits for a gathering that is under way.
		e.Discard(kept.dir)
	}
	e.spares.waiting = nil
}
