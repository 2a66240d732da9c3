package filetree

import (
	"context"
	"hash/maphash"
	"io/fs"
	"os"
	"path/filepath"
)

// Census records the state of each entry of a copied tree, so that it can tell later which entries are untouched.
type Census struct {
	seed maphash.Seed
	// stamps holds hashes, since a tree may have a million files.
	stamps map[uint64]bool
	// newest is the latest time of change that was seen. The clock is coarse, so a later change may have the same
	// time. An entry with this time therefore never counts as untouched.
	newest int64
}

// TakeCensus records the entries of dir, which is a copy of original. It leaves out those that were changed while the
// rest was being copied. If a part of dir was salvaged, earlier is the census that did so and vouches for that part;
// otherwise it is nil. TakeCensus fails with errors.ErrUnsupported where files have no time of change.
func TakeCensus(dir, original string, earlier *Census) (*Census, error) {
	c := &Census{seed: maphash.MakeSeed(), stamps: map[uint64]bool{}}
	err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || path == dir {
			return err
		}
		s, err := stampOf(path)
		if err != nil {
			return err
		}
		s.path = path[len(dir):]
		if earlier.has(s) || looksCopied(path, original+s.path) {
			c.stamps[maphash.Comparable(c.seed, s)] = true
			c.newest = max(c.newest, s.changed)
		}
		return nil
	})
	return c, err
}

// looksCopied reports whether two entries agree in everything that Copy keeps.
func looksCopied(copied, original string) bool {
	got, err := os.Lstat(copied)
	if err != nil {
		return false
	}
	want, err := os.Lstat(original)
	if err != nil {
		return false
	}

	switch {
	case got.Mode().Type() != want.Mode().Type():
		return false
	case got.IsDir():
		return got.Mode()&ownerAll == ownerAll
	case got.Mode().IsRegular():
		sameMode := got.Mode()&ownerAll == want.Mode()&ownerAll|ownerWrite
		return sameMode && got.Size() == want.Size() && got.ModTime().Equal(want.ModTime())
	}
	return haveSameTarget(copied, original)
}

func haveSameTarget(link, other string) bool {
	target, err := os.Readlink(link)
	if err != nil {
		return false
	}
	otherTarget, err := os.Readlink(other)
	return err == nil && target == otherTarget
}

// Len returns how many files and folders the census has recorded.
func (c *Census) Len() int { return len(c.stamps) }

// Salvage moves every untouched entry of the tree at dir into a new tree at to.
// The tree may have been moved as a whole since the census was taken.
func (c *Census) Salvage(dir, to string) error {
	_, err := c.salvage(dir, to, "")
	return err
}

// salvage moves the untouched entries of one folder. If the folder is untouched throughout, salvage moves nothing and
// reports true: the caller then moves the whole folder, which costs no more than moving one file.
func (c *Census) salvage(dir, to, folder string) (bool, error) {
	entries, err := os.ReadDir(dir + folder)
	readable := err == nil // A job may have locked the folder. What could be read is still salvaged.

	var untouched []string
	for _, entry := range entries {
		name := folder + string(filepath.Separator) + entry.Name()
		var whole bool
		if entry.IsDir() {
			whole, err = c.salvage(dir, to, name)
			if err != nil {
				return false, err
			}
		} else {
			whole = c.isUntouched(dir, name)
		}
		if whole {
			untouched = append(untouched, name)
		}
	}
	if readable && len(untouched) == len(entries) && c.isUntouched(dir, folder) {
		return true, nil
	}
	if len(untouched) == 0 {
		return false, nil
	}

	if err := os.MkdirAll(to+folder, 0o777); err != nil {
		return false, err
	}
	for _, name := range untouched {
		if err := os.Rename(dir+name, to+name); err != nil {
			return false, err
		}
	}
	return false, nil
}

func (c *Census) isUntouched(dir, name string) bool {
	s, err := stampOf(dir + name)
	if err != nil {
		return false
	}
	s.path = name
	return c.has(s)
}

func (c *Census) has(s stamp) bool {
	return c != nil && s.changed < c.newest && c.stamps[maphash.Comparable(c.seed, s)]
}

// Complete makes the folder to hold the same entries as the folder from, by copying what it lacks and removing what
// it has in excess. A file that both folders have is assumed to be the same.
func Complete(ctx context.Context, from, to string) error {
	wanted, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	present, err := os.ReadDir(to)
	if err != nil {
		return err
	}
	unmatched := map[string]bool{}
	for _, entry := range present {
		unmatched[entry.Name()] = true
	}

	for _, entry := range wanted {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		source := filepath.Join(from, entry.Name())
		target := filepath.Join(to, entry.Name())
		exists := unmatched[entry.Name()]
		delete(unmatched, entry.Name())
		switch {
		case entry.IsDir() && exists:
			err = Complete(ctx, source, target)
		case entry.IsDir():
			err = Copy(ctx, source, target)
		case !exists:
			err = CopyFile(source, target)
		}
		if err != nil {
			return err
		}
	}

	for name := range unmatched {
		if err := Remove(filepath.Join(to, name)); err != nil {
			return err
		}
	}
	return nil
}
