// Package blob stores large data by key, as streams.
package blob

import (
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

// Store holds blobs under slash-separated keys. The error for a missing blob is fs.ErrNotExist.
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

// partialPrefix starts the name of a file until all of its blob has been written.
const partialPrefix = ".partial-"

const copyBufferSize = 128 << 10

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
	if err != nil {
		return 0, err
	}
	if runtime.GOOS == "windows" { // Windows cannot sync a folder, and need not.
		return size, nil
	}

	// The names must last too, up to the top.
	for folder := key; folder != "."; {
		folder = path.Dir(folder)
		if err := syncFolder(filepath.Join(string(d.Disk), folder)); err != nil {
			return 0, err
		}
	}
	return size, nil
}

func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// Put implements Store.
func (d Disk) Put(_ context.Context, key string, r io.Reader) (int64, error) {
	return d.put(key, r, func(*os.File) error { return nil })
}

// put writes a partial file, flushes it, and only then gives it the blob's name.
func (d Disk) put(key string, r io.Reader, flush func(*os.File) error) (int64, error) {
	path, err := d.path(key)
	if err != nil {
		return 0, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return 0, err
	}
	file, err := os.CreateTemp(filepath.Dir(path), partialPrefix)
	if err != nil {
		return 0, err
	}
	abandon := func(failure error) (int64, error) {
		_ = file.Close()
		return 0, errors.Join(failure, os.Remove(file.Name()))
	}

	// The wrapper hides the file's ReadFrom, which would copy with a smaller buffer of its own.
	size, err := io.CopyBuffer(struct{ io.Writer }{file}, r, make([]byte, copyBufferSize))
	if err != nil {
		return abandon(err)
	}
	if err := flush(file); err != nil {
		return abandon(err)
	}
	if err := file.Close(); err != nil {
		return abandon(err)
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
		if entry.IsDir() || IsPartial(entry.Name()) {
			continue
		}
		if info, err := entry.Info(); err == nil { // It fails for a file that has just been deleted.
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
