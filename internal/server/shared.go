package server

import (
	"baton/internal/storage/blob"
	"baton/internal/storage/database"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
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
	return blobsIn(cmp.Or(s.Blobs, filepath.Join(dir, Blobs))), nil
}

func blobsIn(folder string) blob.Store { return blob.Durable{Disk: blob.Disk(folder)} }

const (
	// markKey is the blob that holds the same word as the database's setting of that name.
	markKey    = "installation"
	selectMark = `SELECT value FROM settings WHERE name = $1`
	// folderMark starts the word of a server that began with all in its folder.
	folderMark = "folder-"
)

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

var (
	errOthersBlobs = errors.New("those blobs belong to another database; give each installation a prefix of its own")
	errNotItsBlobs = errors.New("those are not the blobs of this database; every server needs the same --blobs, and 'baton migrate' moves them")
)

// pair makes sure that a database and its blobs are always used together. A server with other blobs would lose logs, and delete another's.
func pair(ctx context.Context, db database.DB, blobs blob.Store, elsewhere bool) error {
	return db.Write(ctx, func(tx *database.Tx) error {
		known, knownErr := database.Value[string](ctx, tx, selectMark, markKey)
		older, olderErr := database.Value[bool](ctx, tx, `SELECT TRUE FROM settings WHERE name = 'admin_token'`)
		found, err := readMark(ctx, blobs)
		err = cmp.Or(knownErr, olderErr, err)
		switch {
		case err != nil || known == found && known != "":
			return err
		case !elsewhere && (known == "" || strings.HasPrefix(known, folderMark)): // the folder holds both
		case found != "":
			return errOthersBlobs
		case known != "" || older:
			return errNotItsBlobs
		}
		mark := cmp.Or(known, map[bool]string{false: folderMark}[elsewhere]+rand.Text())
		tx.Exec(`INSERT INTO settings (name, value) VALUES ($1, $2) ON CONFLICT DO NOTHING`, markKey, mark)
		_, err = blobs.Put(ctx, markKey, strings.NewReader(mark))
		return err
	})
}
