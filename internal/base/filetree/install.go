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
		return nil // Another process was first.
	}

	// What a killed process left under these names is overwritten.
	staging := dir + ".partial"
	scratch, err := os.Create(dir + ".download")
	if err != nil {
		return err
	}
	err = replaceFolder(dir, staging, marker, func() error { return fill(scratch, staging) })
	cleanupErr := errors.Join(scratch.Close(), os.Remove(scratch.Name()), Remove(staging))
	if err != nil {
		return err
	}
	return cleanupErr
}

// replaceFolder has fill make the folder staging, moves that to dir, and then writes the marker, if there is one.
func replaceFolder(dir, staging, marker string, fill func() error) error {
	if err := Remove(staging); err != nil {
		return err
	}
	if err := fill(); err != nil {
		return err
	}
	if err := Remove(dir); err != nil {
		return err
	}
	if err := os.Rename(staging, dir); err != nil {
		return err
	}
	if marker == "" {
		return nil
	}
	return os.WriteFile(marker, nil, 0o666)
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
	if _, err := file.Write(data); err != nil {
		return errors.Join(err, file.Close(), os.Remove(file.Name()))
	}
	if err := file.Close(); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return os.Rename(file.Name(), path)
}
