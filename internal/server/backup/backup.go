// Package backup writes a server's data to one file, also while the server runs, and restores it.
package backup

import (
	"baton/internal/base/filelock"
	"baton/internal/base/filetree"
	"baton/internal/server"
	"baton/internal/server/repos/mirror"
	"baton/internal/source/git"
	"baton/internal/storage/blob"
	"baton/internal/storage/database"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Write sends a .tar.gz with the database as of one moment, the blobs and the mirrors.
// Without the key, the secrets in it cannot be read.
func Write(ctx context.Context, dir string, withKey bool, to io.Writer) error {
	if _, err := os.Stat(filepath.Join(dir, server.Database)); err != nil {
		return fmt.Errorf("%s holds no server's data; PostgreSQL and S3 have tools of their own: %w", dir, err)
	}
	lock, err := filelock.Acquire(ctx, filepath.Join(dir, "backup.lock"))
	if err != nil {
		return err
	}
	defer lock.Close()

	staging := filepath.Join(dir, "backup")
	if err := filetree.Remove(staging); err != nil { // An earlier backup may have been killed.
		return err
	}
	if err := stage(ctx, dir, filepath.Join(staging, "baton"), withKey); err != nil {
		return errors.Join(err, filetree.Remove(staging))
	}
	return errors.Join(pack(staging, to), filetree.Remove(staging))
}

func pack(dir string, to io.Writer) error {
	zipped, _ := gzip.NewWriterLevel(to, gzip.BestSpeed) // It fails only for an unknown level.
	if err := filetree.Pack(zipped, dir, nil); err != nil {
		return err
	}
	return zipped.Close()
}

// stage gathers what goes into the backup in a new folder. It links the files rather than copies them.
// That is quick, and it is safe since none of them is ever changed in place.
func stage(ctx context.Context, dir, to string, withKey bool) error {
	if err := os.MkdirAll(to, 0o700); err != nil {
		return err
	}

	// The blobs are linked before the snapshot and again after it. So the backup
	// misses neither a blob that has just been deleted nor one that has just been added.
	linkBlobs := func() error { return linkTree(filepath.Join(dir, server.Blobs), filepath.Join(to, server.Blobs)) }
	if err := linkBlobs(); err != nil {
		return err
	}
	if err := database.Snapshot(ctx, filepath.Join(dir, server.Database), filepath.Join(to, server.Database)); err != nil {
		return err
	}
	if err := linkBlobs(); err != nil {
		return err
	}

	mirrors, _ := os.ReadDir(filepath.Join(dir, mirror.Folder)) // There may be none.
	for _, entry := range mirrors {
		if !entry.IsDir() {
			continue
		}
		name := filepath.Join(mirror.Folder, entry.Name())
		if err := linkMirror(ctx, filepath.Join(dir, name), filepath.Join(to, name)); err != nil {
			return err
		}
	}

	if withKey {
		return filetree.CopyFile(filepath.Join(dir, server.KeyFile), filepath.Join(to, server.KeyFile))
	}
	return nil
}

// linkMirror keeps the server from fetching into a mirror while it is linked.
func linkMirror(ctx context.Context, from, to string) error {
	lock, err := git.Mirror(from).Lock(ctx)
	if err != nil {
		return err
	}
	return errors.Join(linkTree(from, to), lock.Close())
}

// linkTree passes over the files that are deleted meanwhile, and those that have been linked before.
func linkTree(from, to string) error {
	return filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		if err == nil {
			err = linkEntry(path, to+strings.TrimPrefix(path, from), entry)
		}
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrExist) {
			return nil
		}
		return err
	})
}

func linkEntry(path, target string, entry fs.DirEntry) error {
	if entry.IsDir() {
		return os.MkdirAll(target, 0o700)
	}
	if blob.IsPartial(entry.Name()) {
		return nil
	}
	err := os.Link(path, target)
	if err != nil && !errors.Is(err, fs.ErrExist) { // A link cannot cross file systems, for example.
		return filetree.CopyFile(path, target)
	}
	return err
}
