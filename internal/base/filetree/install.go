package filetree

import (
	"baton/internal/base/filelock"
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
)

// Install makes dir appear whole or not at all, and once among the processes that
// share its parent. Fill gets an empty scratch file, and makes the folder staging.
//
// Where other programs also write dir, marker names the file that says it is whole: a dir
// without it is replaced. Otherwise marker is empty.
func Install(ctx context.Context, dir, marker string, fill func(scratch *os.File, staging string) error) error {
	if err := os.MkdirAll(filepath.Dir(dir), 0o777); err != nil {
		return err
	}
	lock, err := filelock.Acquire(ctx, dir+".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	if _, err := os.Stat(cmp.Or(marker, dir)); err == nil {
		return nil // another process was first
	}
	// What a killed process left under these names is overwritten.
	staging := dir + ".partial"
	scratch, err := os.Create(dir + ".download")
	if err != nil {
		return err
	}
	err = Remove(staging)
	if err == nil {
		err = fill(scratch, staging)
	}
	if err == nil {
		err = cmp.Or(Remove(dir), os.Rename(staging, dir))
	}
	if err == nil && marker != "" {
		err = os.WriteFile(marker, nil, 0o666)
	}
	return cmp.Or(err, scratch.Close(), os.Remove(scratch.Name()), Remove(staging))
}

// WriteAtomically replaces a small file, so that a reader sees the old content or the new.
func WriteAtomically(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".partial-")
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	err = cmp.Or(err, file.Close())
	if err == nil {
		return os.Rename(file.Name(), path)
	}
	return errors.Join(err, os.Remove(file.Name()))
}
