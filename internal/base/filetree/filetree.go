// Package filetree copies and removes folders as checkouts need it: with modes,
// times and symbolic links kept, and whatever a job has done to permissions.
package filetree

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sync/errgroup"
)

// Permission bits of a file's owner.
const (
	ownerAll   = 0o700
	ownerWrite = 0o200
)

// Copy copies what is in the folder from into the folder to, replacing files of the same name.
func Copy(ctx context.Context, from, to string) error {
	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(runtime.GOMAXPROCS(0))
	workers.Go(func() error { return copyFolder(ctx, workers, from, to) })
	return workers.Wait()
}

// copyFolder hands each subfolder to a free worker, and copies it itself if there is none.
func copyFolder(ctx context.Context, workers *errgroup.Group, from, to string) error {
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if err := makeFolder(to); err != nil {
		return err
	}

	for _, entry := range entries {
		source := filepath.Join(from, entry.Name())
		target := filepath.Join(to, entry.Name())
		if entry.IsDir() {
			copySubfolder := func() error { return copyFolder(ctx, workers, source, target) }
			if !workers.TryGo(copySubfolder) {
				err = copySubfolder()
			}
		} else {
			err = CopyFile(source, target)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// makeFolder makes a folder. It replaces a file or a link that is in the way, so that nothing is written through a link.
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
	if !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := Remove(to); err != nil {
		return err
	}
	return create(from, to, info)
}

// create is CopyFile for a target that does not exist yet. It fails with fs.ErrExist otherwise.
func create(from, to string, info fs.FileInfo) error {
	if info.Mode()&fs.ModeSymlink != 0 {
		target, err := os.Readlink(from)
		if err != nil {
			return err
		}
		err = os.Symlink(target, to)
		if MayNotLink(err) {
			// Where it may not link, git too writes a file that holds the target.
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
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm()|ownerWrite)
	if err != nil {
		return err
	}
	if _, err := io.Copy(target, source); err != nil {
		_ = target.Close() // The failure to write says more.
		return err
	}
	if err := target.Close(); err != nil {
		return err
	}
	return os.Chtimes(to, info.ModTime(), info.ModTime())
}

// Remove deletes a tree, also one with read-only folders, such as Go's module cache.
func Remove(path string) error {
	if os.RemoveAll(path) == nil {
		return nil
	}
	_ = filepath.WalkDir(path, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, ownerAll) // RemoveAll reports what still cannot be removed.
		}
		return nil
	})
	return os.RemoveAll(path)
}

// Empty removes all that it can of what is in a folder, and returns the first failure.
// If dir is a link, Empty removes the link, and never what it points at.
func Empty(dir string) error {
	info, err := os.Lstat(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil && !info.IsDir() {
		return os.Remove(dir)
	}

	entries, firstFailure := os.ReadDir(dir)
	for _, entry := range entries {
		if err := Remove(filepath.Join(dir, entry.Name())); firstFailure == nil {
			firstFailure = err
		}
	}
	return firstFailure
}
