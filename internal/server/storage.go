package server

import (
	"baton/internal/server/health"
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
		bucket, err := blob.OpenS3(s.Blobs)
		bucket.Scratch = dir
		return bucket, err
	}
	return blobsIn(cmp.Or(s.Blobs, filepath.Join(dir, Blobs))), nil
}

// folders lists the local folders that a server writes to.
func (s Storage) folders(dir string) []health.Folder {
	folders := []health.Folder{{Name: "data", Path: dir}}
	if s.Blobs != "" && !strings.Contains(s.Blobs, "://") {
		folders = append(folders, health.Folder{Name: "blobs", Path: s.Blobs})
	}
	return folders
}

func blobsIn(folder string) blob.Store { return blob.Durable{Disk: blob.Disk(folder)} }

// A database and its blobs hold the same random word, their mark, by which they recognise each other.
const (
	// markKey names both the blob and the setting that hold the mark.
	markKey = "installation"
	// folderMarkPrefix starts the mark of a server that began with everything in its folder.
	folderMarkPrefix = "folder-"
	maxMarkSize      = 100
)

// readMark returns the mark of some blobs, or "" if they have none.
func readMark(ctx context.Context, blobs blob.Store) (string, error) {
	file, err := blobs.Open(ctx, markKey)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	if err != nil {
		return "", fmt.Errorf("cannot read the blobs: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxMarkSize))
	return string(text), err
}

var (
	errOthersBlobs = errors.New("those blobs belong to another database; give each installation a prefix of its own")
	errNotItsBlobs = errors.New("those are not the blobs of this database; " +
		"every server needs the same --blobs, and 'baton migrate' moves them")
)

// pair makes sure that a database and its blobs are always used together, and marks them at their first use.
// A server with other blobs would lose its own logs, and delete another's.
// outsideFolder says that the database or the blobs are not those in the server's folder.
func pair(ctx context.Context, db database.DB, blobs blob.Store, outsideFolder bool) error {
	return db.Write(ctx, func(tx *database.Tx) error {
		databaseMark, err := database.Setting(ctx, tx, markKey)
		if err != nil {
			return err
		}
		// A database from before there were marks has none, but it has been used all the same.
		adminToken, err := database.Setting(ctx, tx, adminTokenSetting)
		if err != nil {
			return err
		}
		blobsMark, err := readMark(ctx, blobs)
		if err != nil {
			return err
		}

		switch {
		case databaseMark != "" && databaseMark == blobsMark:
			return nil
		case !outsideFolder && (databaseMark == "" || strings.HasPrefix(databaseMark, folderMarkPrefix)):
			// The folder holds both, so they belong together whatever the blobs say.
		case blobsMark != "":
			return errOthersBlobs
		case databaseMark != "" || adminToken != "":
			return errNotItsBlobs
		}

		mark := databaseMark
		if mark == "" {
			mark = rand.Text()
			if !outsideFolder {
				mark = folderMarkPrefix + mark
			}
			tx.AddSetting(markKey, mark)
		}
		_, err = blobs.Put(ctx, markKey, strings.NewReader(mark))
		return err
	})
}
