// Package blob stores large data by key, as streams.
package blob

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
)

// Store holds blobs under slash-separated keys. A missing one is fs.ErrNotExist.
type Store interface {
	// Put stores all of r, or nothing, and replaces what was there.
	Put(ctx context.Context, key string, r io.Reader) (size int64, err error)
	Open(ctx context.Context, key string) (io.ReadSeekCloser, error)
	// List returns the sizes of the blobs directly under a folder, by name.
	List(ctx context.Context, folder string) (map[string]int64, error)
	// DeleteAll removes every blob under a folder.
	DeleteAll(ctx context.Context, folder string) error
}

// Disk keeps each blob in a file under a folder.
type Disk string

const partialPrefix = ".partial-"

// IsPartial reports whether a file of a Disk is still being written, or was given up.
func IsPartial(name string) bool { return strings.HasPrefix(name, partialPrefix) }

func (d Disk) path(key string) (string, error) {
	local, err := filepath.Localize(key)
	if err != nil || key == "." {
		return "", fmt.Errorf("invalid blob key %q", key)
	}
	return filepath.Join(string(d), local), nil
}

// Durable is a Disk on which a blob survives the machine's death once Put has returned.
type Durable struct{ Disk }

// Put implements Store.
func (d Durable) Put(_ context.Context, key string, r io.Reader) (int64, error) {
	size, err := d.put(key, r, (*os.File).Sync)
	// The names must last too, up to the top. Windows cannot sync a folder, and need not.
	for folder := key; err == nil && folder != "." && runtime.GOOS != "windows"; {
		folder = path.Dir(folder)
		var dir *os.File
		dir, err = os.Open(filepath.Join(string(d.Disk), folder))
		if err == nil {
			err = cmp.Or(dir.Sync(), dir.Close())
		}
	}
	return size, err
}

// Put implements Store.
func (d Disk) Put(_ context.Context, key string, r io.Reader) (int64, error) {
	return d.put(key, r, func(*os.File) error { return nil })
}

func (d Disk) put(key string, r io.Reader, flush func(*os.File) error) (int64, error) {
	path, err := d.path(key)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err != nil {
		return 0, err
	}
	file, err := os.CreateTemp(filepath.Dir(path), partialPrefix)
	if err != nil {
		return 0, err
	}
	size, err := io.CopyBuffer(struct{ io.Writer }{file}, r, make([]byte, 256<<10))
	if err = cmp.Or(err, flush(file), file.Close()); err != nil {
		return 0, errors.Join(err, os.Remove(file.Name()))
	}
	return size, os.Rename(file.Name(), path)
}

// Open implements Store.
func (d Disk) Open(_ context.Context, key string) (io.ReadSeekCloser, error) {
	path, err := d.path(key)
	if err != nil {
		return nil, err
	}
	return os.Open(path)
}

// List implements Store.
func (d Disk) List(_ context.Context, folder string) (map[string]int64, error) {
	path, err := d.path(folder)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	sizes := map[string]int64{}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && !IsPartial(entry.Name()) && !entry.IsDir() {
			sizes[entry.Name()] = info.Size()
		}
	}
	return sizes, nil
}

// DeleteAll implements Store.
func (d Disk) DeleteAll(_ context.Context, folder string) error {
	path, err := d.path(folder)
	if err != nil {
		return err
	}
	return os.RemoveAll(path)
}
