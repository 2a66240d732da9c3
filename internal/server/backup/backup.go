// Package backup writes a server's data to one file, also while it runs, and restores it.
package backup

import (
	"baton/internal/base/archive"
	"baton/internal/base/filelock"
	"baton/internal/base/filetree"
	"baton/internal/server"
	"baton/internal/server/repos/mirror"
	"baton/internal/source/git"
	"baton/internal/storage/blob"
	"baton/internal/storage/database"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
)

// Write sends a .tar.gz with the database as of one moment, the blobs and the mirrors. Without the key, its secrets cannot be read.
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
	err = filetree.Remove(staging)
	if err == nil {
		err = stage(ctx, dir, filepath.Join(staging, "baton"), withKey)
	}
	if err == nil {
		zipped, _ := gzip.NewWriterLevel(to, gzip.BestSpeed) // a valid level
		err = cmp.Or(filetree.Pack(zipped, staging, nil), zipped.Close())
	}
	return errors.Join(err, filetree.Remove(staging))
}

// stage links the files rather than copies them, which is quick, and safe since none is ever changed in place.
// The blobs are linked before the snapshot and again after it, so that it misses neither one just deleted nor one just added.
func stage(ctx context.Context, dir, to string, withKey bool) error {
	linkBlobs := func() error { return link(filepath.Join(dir, server.Blobs), filepath.Join(to, server.Blobs)) }
	if err := cmp.Or(os.MkdirAll(to, 0o700), linkBlobs()); err != nil {
		return err
	}
	if err := cmp.Or(database.Snapshot(ctx, filepath.Join(dir, server.Database), filepath.Join(to, server.Database)), linkBlobs()); err != nil {
		return err
	}
	mirrors, _ := os.ReadDir(filepath.Join(dir, mirror.Mirrors)) // there may be none
	for _, entry := range mirrors {
		if name := filepath.Join(mirror.Mirrors, entry.Name()); entry.IsDir() {
			lock, err := git.Mirror(filepath.Join(dir, name)).Lock(ctx)
			if err != nil {
				return err
			}
			if err := cmp.Or(link(filepath.Join(dir, name), filepath.Join(to, name)), lock.Close()); err != nil {
				return err
			}
		}
	}
	if withKey {
		return filetree.CopyFile(filepath.Join(dir, server.KeyFile), filepath.Join(to, server.KeyFile))
	}
	return nil
}

func link(from, to string) error {
	return filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		switch target := to + strings.TrimPrefix(path, from); {
		case err != nil:
		case entry.IsDir():
			err = os.MkdirAll(target, 0o700)
		case !blob.IsPartial(entry.Name()):
			err = os.Link(path, target)
			if err != nil && !errors.Is(err, fs.ErrExist) { // as across file systems
				err = filetree.CopyFile(path, target)
			}
		}
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrExist) {
			return nil
		}
		return err
	})
}

// Restore unpacks a backup into a folder that is new or empty, and leaves that empty if it fails.
func Restore(ctx context.Context, from io.Reader, dir string) error {
	if entries, err := os.ReadDir(dir); len(entries) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return cmp.Or(err, fmt.Errorf("%s is not empty; restore into a new folder", dir))
	}
	if err := cmp.Or(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o700)); err != nil {
		return err
	}
	if err := unpack(ctx, from, dir); err != nil {
		return errors.Join(err, filetree.Empty(dir))
	}
	return nil
}

func unpack(ctx context.Context, from io.Reader, dir string) error {
	if err := archive.UnpackTarGz(from, dir, archive.Limits{Bytes: math.MaxInt64 / 2, Files: math.MaxInt32}); err != nil {
		return fmt.Errorf("cannot unpack the backup, which may be damaged or none at all: %w", err)
	}
	path := filepath.Join(dir, server.Database)
	if _, err := os.Stat(path); err != nil {
		return errors.New("the file is no backup of a Baton server")
	}
	_ = os.Chmod(filepath.Join(dir, server.KeyFile), 0o600) // if it is there
	db, err := database.OpenDurable(ctx, path)
	if err != nil {
		return err
	}
	// Runners have moved on since the backup. No session of theirs may go on, and no id of a later lease be given out again.
	const leap = 1_000_000_000
	return errors.Join(db.Write(ctx, func(tx *database.Tx) error {
		tx.Exec(`UPDATE runners SET session = session + $1, online_until = NULL`, leap)
		tx.Exec(`INSERT INTO counters (name, value) VALUES ('leases', $1) ON CONFLICT (name) DO UPDATE SET value = counters.value + $1`, leap)
		return nil
	}), db.Close())
}
