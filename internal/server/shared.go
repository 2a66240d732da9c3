package server

import (
	"baton/internal/blob"
	"baton/internal/filelock"
	"baton/internal/store"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// Storage is where a server keeps its state, if not in its folder.
type Storage struct {
	// Database is a PostgreSQL URL. Blobs is an S3 URL, or a folder.
	Database, Blobs string
}

func (s Storage) openBlobs(dir string) (blob.Store, error) {
	if strings.Contains(s.Blobs, "://") {
		return blob.OpenS3(s.Blobs)
	}
	return blob.Durable{Disk: blob.Disk(cmp.Or(s.Blobs, filepath.Join(dir, Blobs)))}, nil
}

// markKey is the blob that holds the same word as the database's setting of that name.
const markKey = "installation"

func readMark(ctx context.Context, blobs blob.Store) (string, error) {
	file, err := blobs.Open(ctx, markKey)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", fmt.Errorf("cannot read the blobs: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, 100))
	return string(text), err
}

var errOthersBlobs = errors.New("those blobs belong to another database; give each installation a prefix of its own")

// pair makes sure that a database and its blobs are always used together. A server with other blobs would lose logs, and delete another's.
func (d *data) pair(ctx context.Context, elsewhere bool) error {
	return d.db.Write(ctx, func(tx *store.Tx) error {
		known, knownErr := store.Value[string](ctx, tx, `SELECT value FROM settings WHERE name = $1`, markKey)
		older, olderErr := store.Value[bool](ctx, tx, `SELECT TRUE FROM settings WHERE name = 'admin_token'`)
		found, err := readMark(ctx, d.blobs)
		switch err = cmp.Or(knownErr, olderErr, err); {
		case err != nil || known == found && known != "":
			return err
		case !elsewhere: // the folder holds both
		case found != "":
			return errOthersBlobs
		case known != "" || older:
			return errors.New("those are not the blobs of this database; every server needs the same --blobs, and 'baton migrate' moves them")
		}
		mark := cmp.Or(known, rand.Text())
		tx.Exec(`INSERT INTO settings (name, value) VALUES ($1, $2) ON CONFLICT DO NOTHING`, markKey, mark)
		_, err = d.blobs.Put(ctx, markKey, strings.NewReader(mark))
		return err
	})
}

// Moved counts what Move has copied.
type Moved struct{ Rows, Blobs, Bytes int64 }

// Move copies a stopped server's database and blobs to shared storage. It deletes nothing, and after a failure it can be run again.
func Move(ctx context.Context, dir string, to Storage) (moved Moved, err error) {
	path := filepath.Join(dir, Database)
	if _, err := os.Stat(path); err != nil {
		return moved, fmt.Errorf("%s holds no server's data: %w", dir, err)
	}
	lock, err := filelock.Try(filepath.Join(dir, "lock"))
	if err != nil {
		return moved, fmt.Errorf("stop the server that uses %s first: %w", dir, err)
	}
	defer lock.Close()
	from := &data{blobs: blob.Durable{Disk: blob.Disk(filepath.Join(dir, Blobs))}}
	if from.db, err = store.OpenDurable(ctx, path); err != nil {
		return moved, err
	}
	moved, err = from.copyTo(ctx, dir, to)
	if err = cmp.Or(err, from.db.Close()); err != nil {
		return moved, err
	}
	return moved, os.Rename(path, path+".moved") // so that no server, and no backup, goes on with it by mistake
}

func (d *data) copyTo(ctx context.Context, dir string, to Storage) (moved Moved, err error) {
	blobs, err := to.openBlobs(dir)
	if err = cmp.Or(err, d.pair(ctx, false)); err != nil {
		return moved, err
	}
	target, err := store.OpenPostgres(ctx, to.Database)
	if err != nil {
		return moved, err
	}
	defer target.Close()
	used, usedErr := store.Value[bool](ctx, target, `SELECT EXISTS (SELECT 1 FROM settings)`)
	own, ownErr := readMark(ctx, d.blobs)
	switch found, err := readMark(ctx, blobs); {
	case cmp.Or(usedErr, ownErr, err) != nil || used:
		return moved, cmp.Or(usedErr, ownErr, err, store.ErrInUse)
	case found != "" && found != own:
		return moved, errOthersBlobs
	}
	if to.Blobs != "" {
		if moved, err = copyBlobs(ctx, filepath.Join(dir, Blobs), blobs); err != nil {
			return moved, err
		}
	}
	moved.Rows, err = d.db.CopyTo(ctx, target)
	return moved, err
}

func copyBlobs(ctx context.Context, dir string, to blob.Store) (Moved, error) {
	var count, total atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	err := fs.WalkDir(os.DirFS(dir), ".", func(key string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || blob.IsPartial(entry.Name()) {
			return err
		}
		group.Go(func() error {
			file, err := os.Open(filepath.Join(dir, key))
			if err != nil {
				return err
			}
			defer file.Close()
			size, err := to.Put(ctx, key, file)
			count.Add(1)
			total.Add(size)
			return err
		})
		return ctx.Err()
	})
	err = cmp.Or(group.Wait(), err)
	return Moved{Blobs: count.Load(), Bytes: total.Load()}, err
}
