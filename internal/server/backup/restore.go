package backup

import (
	"baton/internal/base/archive"
	"baton/internal/base/filetree"
	"baton/internal/server"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
)

// Restore unpacks a backup into a folder that is new or empty. If it fails, it leaves the folder empty.
func Restore(ctx context.Context, from io.Reader, dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if len(entries) > 0 {
		return fmt.Errorf("%s is not empty; restore into a new folder", dir)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := os.Chmod(dir, 0o700); err != nil {
		return err
	}
	if err := unpack(ctx, from, dir); err != nil {
		return errors.Join(err, filetree.Empty(dir))
	}
	return nil
}

func unpack(ctx context.Context, from io.Reader, dir string) error {
	unlimited := archive.Limits{Bytes: math.MaxInt64 / 2, Files: math.MaxInt32}
	if err := archive.UnpackTarGz(from, dir, unlimited); err != nil {
		return fmt.Errorf("cannot unpack the backup, which may be damaged or none at all: %w", err)
	}
	path := filepath.Join(dir, server.Database)
	if _, err := os.Stat(path); err != nil {
		return errors.New("the file is no backup of a Baton server")
	}
	_ = os.Chmod(filepath.Join(dir, server.KeyFile), 0o600) // The backup may have no key.

	db, err := database.OpenDurable(ctx, path)
	if err != nil {
		return err
	}
	err = db.Write(ctx, func(tx *database.Tx) error {
		store.FenceOffRunners(tx)
		return nil
	})
	return errors.Join(err, db.Close())
}
