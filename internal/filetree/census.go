package filetree

import (
	"cmp"
	"context"
	"hash/maphash"
	"io/fs"
	"os"
	"path/filepath"
)

// Census knows the state in which it found each file of a copied tree, and so tells later which are untouched.
type Census struct {
	seed maphash.Seed
	// stamps holds hashes, since a tree may have a million files.
	stamps map[uint64]bool
	// newest is the latest change that was seen. The clock is coarse, so a later one may have the same time.
	newest int64
}

// TakeCensus leaves out a file that has been changed while the rest were copied.
// It fails with errors.ErrUnsupported where files have no time of change.
func TakeCensus(dir, original string) (*Census, error) {
	c := &Census{seed: maphash.MakeSeed(), stamps: map[uint64]bool{}}
	return c, walkStamps(dir, func(s stamp) error {
		if looksAlike(dir+s.path, original+s.path) {
			c.stamps[maphash.Comparable(c.seed, s)], c.newest = true, max(c.newest, s.changed)
		}
		return nil
	})
}

func looksAlike(copied, original string) bool {
	a, errA := os.Lstat(copied)
	b, errB := os.Lstat(original)
	return cmp.Or(errA, errB) == nil && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && a.Mode()&0o700 == b.Mode()&0o700|0o200
}

// Len counts files.
func (c *Census) Len() int { return len(c.stamps) }

// Salvage moves the untouched files from the tree, which may have been moved itself, into a new one.
// It takes no folder along: one shows no trace of a change, and a container may still have it mounted.
func (c *Census) Salvage(dir, to string) error {
	made := ""
	return walkStamps(dir, func(s stamp) error {
		if s.changed >= c.newest || !c.stamps[maphash.Comparable(c.seed, s)] {
			return nil
		}
		if parent := filepath.Dir(to + s.path); parent != made {
			if err := os.MkdirAll(parent, 0o777); err != nil {
				return err
			}
			made = parent
		}
		return os.Rename(dir+s.path, to+s.path)
	})
}

// walkStamps visits the regular files below dir, in the folders that it can read.
func walkStamps(dir string, visit func(stamp) error) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return nil //nolint:nilerr // what is missed is copied again
		}
		s, err := stampOf(path)
		if s.path = path[len(dir):]; err == nil {
			err = visit(s)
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
