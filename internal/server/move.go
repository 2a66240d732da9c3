package server

import (
	"baton/internal/base/filelock"
	"baton/internal/storage/blob"
	"baton/internal/storage/database"
	"cmp"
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

// Moved counts what Move has copied.
type Moved struct{ Rows, Blobs, Bytes int64 }

// Move copies a stopped server's database and blobs, or the one of them that is still in its folder, to shared storage.
// It deletes nothing, and after a failure it can be run again.
func Move(ctx context.Context, dir string, to Storage) (moved Moved, err error) {
	path := filepath.Join(dir, Database)
	_, absent := os.Stat(path)
	if _, err := os.Stat(filepath.Join(dir, "lock")); absent != nil && err != nil {
		return moved, fmt.Errorf("%s holds no server's data: %w", dir, absent)
	}
	lock, err := filelock.Try(filepath.Join(dir, "lock"))
	if err != nil {
		return moved, fmt.Errorf("stop the server that uses %s first: %w", dir, err)
	}
	defer lock.Close()
	m := mover{dir: filepath.Join(dir, Blobs)}
	if m.blobs, err = to.openBlobs(dir); err != nil {
		return moved, err
	} else if m.db, err = database.OpenPostgres(ctx, to.Database); err != nil {
		return moved, err
	}
	defer m.db.Close()
	if absent != nil {
		return m.blobsAlone(ctx)
	}
	from, err := database.OpenDurable(ctx, path)
	if err != nil {
		return moved, err
	}
	moved, err = m.all(ctx, from)
	if err = cmp.Or(err, from.Close()); err != nil {
		return moved, err
	}
	return moved, os.Rename(path, path+".moved") // so that no server, and no backup, goes on with it by mistake
}

// mover has the folder of a server's own blobs, and the storage that it moves to.
type mover struct {
	dir   string
	db    database.DB
	blobs blob.Store
}

// marks reads that of the folder's blobs, and that of the place they move to.
func (m mover) marks(ctx context.Context) (own, found string, err error) {
	own, ownErr := readMark(ctx, blobsIn(m.dir))
	found, err = readMark(ctx, m.blobs)
	return own, found, cmp.Or(ownErr, err)
}

func (m mover) all(ctx context.Context, from database.DB) (moved Moved, err error) {
	if used, err := database.Value[bool](ctx, m.db, `SELECT EXISTS (SELECT 1 FROM settings)`); err != nil || used {
		return moved, cmp.Or(err, database.ErrInUse)
	}
	moved, err = m.blobsOf(ctx, from)
	if err == nil {
		moved.Rows, err = from.CopyTo(ctx, m.db)
	}
	return moved, err
}

// blobsOf copies none if they have left the folder before.
func (m mover) blobsOf(ctx context.Context, from database.DB) (Moved, error) {
	switch err := pair(ctx, from, blobsIn(m.dir), false); {
	case errors.Is(err, errNotItsBlobs):
		if pair(ctx, from, m.blobs, true) != nil {
			return Moved{}, errors.New("this server's blobs are not in its folder, and stay where they are; give the --blobs that it was served with")
		}
		return Moved{}, nil
	case err != nil:
		return Moved{}, err
	}
	own, found, err := m.marks(ctx)
	if err != nil {
		return Moved{}, err
	}
	return m.copyBlobs(ctx, own, found)
}

func (m mover) blobsAlone(ctx context.Context) (Moved, error) {
	known, knownErr := database.Value[string](ctx, m.db, selectMark, markKey)
	own, found, err := m.marks(ctx)
	err = cmp.Or(knownErr, err)
	switch {
	case err != nil:
		return Moved{}, err
	case known != "" && found == known:
		return Moved{}, errors.New("all has moved there already")
	case known == "" || own != known:
		return Moved{}, fmt.Errorf("%s holds neither a database nor the blobs of that one", filepath.Dir(m.dir))
	}
	return m.copyBlobs(ctx, own, found)
}

// copyBlobs writes the mark last, so that no server starts on a part of them.
func (m mover) copyBlobs(ctx context.Context, own, found string) (Moved, error) {
	if m.blobs == blobsIn(m.dir) {
		return Moved{}, nil
	} else if found != "" && found != own {
		return Moved{}, errOthersBlobs
	}
	var count, total atomic.Int64
	group, copying := errgroup.WithContext(ctx)
	group.SetLimit(8)
	err := fs.WalkDir(os.DirFS(m.dir), ".", func(key string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || blob.IsPartial(entry.Name()) || key == markKey {
			return err
		}
		group.Go(func() error {
			file, err := os.Open(filepath.Join(m.dir, key))
			if err != nil {
				return err
			}
			defer file.Close()
			size, err := m.blobs.Put(copying, key, file)
			count.Add(1)
			total.Add(size)
			return err
		})
		return copying.Err()
	})
	err = cmp.Or(group.Wait(), err)
	if err == nil {
		_, err = m.blobs.Put(ctx, markKey, strings.NewReader(own))
	}
	return Moved{Blobs: count.Load(), Bytes: total.Load()}, err
}
