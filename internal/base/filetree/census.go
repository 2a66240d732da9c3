package filetree

import (
	"cmp"
	"context"
	"hash/maphash"
	"io/fs"
	"os"
	"path/filepath"
)

// Census knows the state in which it found each entry of a copied tree, and so tells later which are untouched.
type Census struct {
	seed maphash.Seed
	// stamps holds hashes, since a tree may have a million files.
	stamps map[uint64]bool
	// newest is the latest change that was seen. The clock is coarse, so a later one may have the same time.
	newest int64
}

// TakeCensus leaves out what has been changed while the rest was copied. The census that salvaged a part, or nil, vouches for that.
// It fails with errors.ErrUnsupported where files have no time of change.
func TakeCensus(dir, original string, earlier *Census) (*Census, error) {
	c := &Census{seed: maphash.MakeSeed(), stamps: map[uint64]bool{}}
	return c, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || path == dir {
			return err
		}
		s, err := stampOf(path)
		s.path = path[len(dir):]
		if err == nil && (earlier.has(s) || looksCopied(path, original+s.path)) {
			c.stamps[maphash.Comparable(c.seed, s)] = true
			c.newest = max(c.newest, s.changed)
		}
		return err
	})
}

// looksCopied compares what Copy keeps.
func looksCopied(copied, original string) bool {
	a, errA := os.Lstat(copied)
	b, errB := os.Lstat(original)
	switch {
	case cmp.Or(errA, errB) != nil || a.Mode().Type() != b.Mode().Type():
		return false
	case a.IsDir():
		return a.Mode()&0o700 == 0o700
	case a.Mode().IsRegular():
		return a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && a.Mode()&0o700 == b.Mode()&0o700|0o200
	}
	targetA, errA := os.Readlink(copied)
	targetB, errB := os.Readlink(original)
	return cmp.Or(errA, errB) == nil && targetA == targetB
}

// Len counts files and folders.
func (c *Census) Len() int { return len(c.stamps) }

// Salvage moves all that is untouched from the tree, which may have been moved itself, into a new one.
func (c *Census) Salvage(dir, to string) error {
	_, err := c.salvage(dir, to, "")
	return err
}

// salvage leaves an entry in place if it is untouched throughout, since one move of a folder costs no more than that of a file.
func (c *Census) salvage(dir, to, folder string) (whole bool, err error) {
	entries, unreadable := os.ReadDir(dir + folder)
	var kept []string
	for _, entry := range entries {
		name := folder + string(filepath.Separator) + entry.Name()
		if entry.IsDir() {
			whole, err = c.salvage(dir, to, name)
		} else {
			whole = c.isUntouched(dir, name)
		}
		if err != nil {
			return false, err
		} else if whole {
			kept = append(kept, name)
		}
	}
	if unreadable == nil && len(kept) == len(entries) && c.isUntouched(dir, folder) {
		return true, nil
	} else if len(kept) > 0 {
		err = os.MkdirAll(to+folder, 0o777)
	}
	for _, name := range kept {
		err = cmp.Or(err, os.Rename(dir+name, to+name))
	}
	return false, err
}

func (c *Census) isUntouched(dir, name string) bool {
	s, err := stampOf(dir + name)
	s.path = name
	return err == nil && c.has(s)
}

func (c *Census) has(s stamp) bool {
	return c != nil && s.changed < c.newest && c.stamps[maphash.Comparable(c.seed, s)]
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
		source := filepath.Join(from, entry.Name())
		target := filepath.Join(to, entry.Name())
		has := unmatched[entry.Name()]
		delete(unmatched, entry.Name())
		switch {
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
