package server

import (
	"baton/internal/base/filelock"
	"baton/internal/storage/blob"
	"baton/internal/storage/database"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// parallelCopies is how many blobs Move copies at once.
const parallelCopies = 8

// Moved counts what Move has copied.
type Moved struct{ Rows, Blobs, Bytes int64 }

// Move copies a stopped server's database and blobs, or the one of them that is still in its folder, to shared storage.
// It deletes nothing, and after a failure it can be run again.
func Move(ctx context.Context, dir string, to Storage) (Moved, error) {
	path := filepath.Join(dir, Database)
	_, err := os.Stat(path)
	hasDatabase := err == nil
	if !hasDatabase && !exists(filepath.Join(dir, lockFile)) {
		return Moved{}, fmt.Errorf("%s holds no server's data: %w", dir, err)
	}
	lock, err := filelock.Try(filepath.Join(dir, lockFile))
	if err != nil {
		return Moved{}, fmt.Errorf("stop the server that uses %s first: %w", dir, err)
	}
	defer lock.Close()

	m := mover{blobsDir: filepath.Join(dir, Blobs)}
	m.toBlobs, err = to.openBlobs(dir)
	if err != nil {
		return Moved{}, err
	}
	m.toDB, err = database.OpenPostgres(ctx, to.Database)
	if err != nil {
		return Moved{}, err
	}
	defer m.toDB.Close()
	if !hasDatabase {
		return m.moveBlobsAlone(ctx)
	}

	from, err := database.OpenDurable(ctx, path)
	if err != nil {
		return Moved{}, err
	}
	moved, err := m.moveAll(ctx, from)
	if err = errors.Join(err, from.Close()); err != nil {
		return Moved{}, err
	}
	// The new name keeps a server or a backup from going on with the old database by mistake.
	return moved, os.Rename(path, path+movedSuffix)
}

// mover has the folder of a server's own blobs, and the storage that the server moves to.
type mover struct {
	blobsDir string
	toDB     database.DB
	toBlobs  blob.Store
}

// marks returns the mark of the folder's blobs, and that of the place to which they move.
func (m mover) marks(ctx context.Context) (source, target string, err error) {
	source, err = readMark(ctx, blobsIn(m.blobsDir))
	if err != nil {
		return "", "", err
	}
	target, err = readMark(ctx, m.toBlobs)
	if err != nil {
		return "", "", err
	}
	return source, target, nil
}

// moveAll copies the blobs, and then the database.
func (m mover) moveAll(ctx context.Context, from database.DB) (Moved, error) {
	used, err := m.toDB.Used(ctx)
	if err != nil {
		return Moved{}, err
	}
	if used {
		return Moved{}, database.ErrInUse
	}
	moved, err := m.moveBlobsOf(ctx, from)
	if err != nil {
		return Moved{}, err
	}
	moved.Rows, err = from.CopyTo(ctx, m.toDB)
	return moved, err
}

// moveBlobsOf copies the blobs of a database that is about to move. It copies none if they have left the folder before.
func (m mover) moveBlobsOf(ctx context.Context, from database.DB) (Moved, error) {
	err := pair(ctx, from, blobsIn(m.blobsDir), false)
	if errors.Is(err, errNotItsBlobs) {
		if pair(ctx, from, m.toBlobs, true) != nil {
			return Moved{}, errors.New("this server's blobs are not in its folder, and stay where they are; " +
				"give the --blobs that it was served with")
		}
		return Moved{}, nil
	}
	if err != nil {
		return Moved{}, err
	}

	source, target, err := m.marks(ctx)
	if err != nil {
		return Moved{}, err
	}
	return m.copyBlobs(ctx, source, target)
}

// moveBlobsAlone copies the blobs of a database that is in PostgreSQL already.
func (m mover) moveBlobsAlone(ctx context.Context) (Moved, error) {
	databaseMark, err := database.Setting(ctx, m.toDB, markKey)
	if err != nil {
		return Moved{}, err
	}
	source, target, err := m.marks(ctx)
	switch {
	case err != nil:
		return Moved{}, err
	case databaseMark != "" && target == databaseMark:
		return Moved{}, errors.New("all has moved there already")
	case databaseMark == "" || source != databaseMark:
		return Moved{}, fmt.Errorf("%s holds neither a database nor the blobs of that one", filepath.Dir(m.blobsDir))
	}
	return m.copyBlobs(ctx, source, target)
}

// copyBlobs writes the mark last, so that no server starts on a part of the blobs.
func (m mover) copyBlobs(ctx context.Context, sourceMark, targetMark string) (Moved, error) {
	if m.toBlobs == blobsIn(m.blobsDir) {
		return Moved{}, nil
	}
	if targetMark != "" && targetMark != sourceMark {
		return Moved{}, errOthersBlobs
	}

	var blobs, bytes atomic.Int64
	copies, copying := errgroup.WithContext(ctx)
	copies.SetLimit(parallelCopies)
	walked := fs.WalkDir(os.DirFS(m.blobsDir), ".", func(key string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() || blob.IsPartial(entry.Name()) || key == markKey {
			return nil
		}
		copies.Go(func() error {
			size, err := m.copyBlob(copying, key)
			if err != nil {
				return err
			}
			blobs.Add(1)
			bytes.Add(size)
			return nil
		})
		return copying.Err()
	})
	// A copy that fails also ends the walk, so its error is the one that says more.
	if err := copies.Wait(); err != nil {
		return Moved{}, err
	}
	if walked != nil {
		return Moved{}, walked
	}

	if _, err := m.toBlobs.Put(ctx, markKey, strings.NewReader(sourceMark)); err != nil {
		return Moved{}, err
	}
	return Moved{Blobs: blobs.Load(), Bytes: bytes.Load()}, nil
}

func (m mover) copyBlob(ctx context.Context, key string) (int64, error) {
	file, err := os.Open(filepath.Join(m.blobsDir, key))
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return m.toBlobs.Put(ctx, key, file)
}
