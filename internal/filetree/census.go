package filetree

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"io/fs"
	"os"
	"path/filepath"
)

// Census knows the state in which it found each entry of a tree, and so tells later which have been touched.
type Census struct {
	seed maphash.Seed
	// stamps holds hashes, since a tree may have a million files.
	stamps map[uint64]bool
	// newest is the latest change that was seen. The clock is coarse, so a later one may have the same time.
	newest int64
}

// TakeCensus fails with errors.ErrUnsupported where files have no time of change.
func TakeCensus(dir string) (*Census, error) {
	c := &Census{seed: maphash.MakeSeed(), stamps: map[uint64]bool{}}
	return c, walkStamps(dir, func(_ string, s stamp) error {
		c.stamps[maphash.Comparable(c.seed, s)], c.newest = true, max(c.newest, s.changed)
		return nil
	})
}

// Len counts files and folders.
func (c *Census) Len() int { return len(c.stamps) }

// Prune removes from the tree, which may have been moved, all that is not as the census found it.
func (c *Census) Prune(dir string) error {
	return walkStamps(dir, func(path string, s stamp) error {
		if s.changed < c.newest && c.stamps[maphash.Comparable(c.seed, s)] {
			return nil
		} else if err := Remove(path); err != nil {
			return err
		}
		return fs.SkipDir
	})
}

// walkStamps visits what is below dir. The answer fs.SkipDir says that an entry is gone.
func walkStamps(dir string, visit func(path string, s stamp) error) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == dir {
			return err
		}
		s, err := stampOf(path)
		if s.path = path[len(dir):]; err == nil {
			err = visit(path, s)
		}
		if errors.Is(err, fs.SkipDir) && !entry.IsDir() {
			return nil
		}
		return err
	})
}

// Complete gives the folder to the same entries as from. It takes a file that both have to be the same.
func Complete(ctx context.Context, from, to string) error {
	wanted, wantedErr := os.ReadDir(from)
	present, err := os.ReadDir(to)
	unmatched := map[string]bool{}
	for _, entry := range present {
		unmatched[entry.Name()] = true
	}
	for _, entry := range wanted {
		if err = cmp.Or(err, context.Cause(ctx)); err != nil {
			return err
		}
		source, target, has := filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name()), unmatched[entry.Name()]
		switch delete(unmatched, entry.Name()); {
		case entry.IsDir() && has:
			err = Complete(ctx, source, target)
		case entry.IsDir():
			err = Copy(ctx, source, target)
		case !has:
			err = CopyFile(source, target)
		}
	}
	for name := range unmatched {
		err = cmp.Or(err, Remove(filepath.Join(to, name)))
	}
	return cmp.Or(wantedErr, err)
}
