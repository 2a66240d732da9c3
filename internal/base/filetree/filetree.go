// Package filetree copies and removes folders as checkouts need it: with modes,
// times and symbolic links kept, and whatever a job has done to permissions.
package filetree

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sync/errgroup"
)

// Copy copies what is in the folder from into the folder to, replacing files of the same name.
func Copy(ctx context.Context, from, to string) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	var copyFolder func(from, to string) error
	copyFolder = func(from, to string) error {
		entries, err := os.ReadDir(from)
		if err = cmp.Or(err, context.Cause(ctx), makeFolder(to)); err != nil {
			return err
		}
		for _, entry := range entries {
			source := filepath.Join(from, entry.Name())
			target := filepath.Join(to, entry.Name())
			if !entry.IsDir() {
				err = CopyFile(source, target)
			} else if task := func() error { return copyFolder(source, target) }; !group.TryGo(task) {
				err = task()
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	group.Go(func() error { return copyFolder(from, to) })
	return group.Wait()
}

// makeFolder replaces a link in the way, so that nothing is written through it.
func makeFolder(path string) error {
	if info, err := os.Lstat(path); err == nil && !info.IsDir() {
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	return os.MkdirAll(path, 0o777)
}

// CopyFile copies a regular file or a symbolic link, and passes over anything else.
func CopyFile(from, to string) error {
	info, err := os.Lstat(from)
	if err != nil {
		return err
	}
	err = create(from, to, info)
	if errors.Is(err, fs.ErrExist) {
		err = Remove(to)
		if err == nil {
			err = create(from, to, info)
		}
	}
	return err
}

func create(from, to string, info fs.FileInfo) error {
	if info.Mode()&fs.ModeSymlink != 0 {
		target, err := os.Readlink(from)
		if err != nil {
			return err
		}
		err = os.Symlink(target, to)
		if MayNotLink(err) { // git then writes the target as a file too
			return os.WriteFile(to, []byte(filepath.ToSlash(target)), 0o666)
		}
		return err
	}
	if !info.Mode().IsRegular() {
		return nil
	}
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	return writeNew(to, source, info)
}

func writeNew(to string, source io.Reader, info fs.FileInfo) error {
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm()|0o200)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return cmp.Or(err, target.Close(), os.Chtimes(to, info.ModTime(), info.ModTime()))
}

// Remove deletes a tree, also one with read-only folders, such as Go's module cache.
func Remove(path string) error {
	if os.RemoveAll(path) == nil {
		return nil
	}
	_ = filepath.WalkDir(path, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // RemoveAll reports what still resists
		}
		return nil
	})
	return os.RemoveAll(path)
}

// Empty removes all that is in a folder.
func Empty(dir string) error {
	if info, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err == nil && !info.IsDir() {
		return os.Remove(dir) // never what a link points at
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		err = cmp.Or(err, Remove(filepath.Join(dir, entry.Name())))
	}
	return err
}
