package jobservice

import (
	"baton/internal/storage/artifact"
	"baton/internal/storage/blob"
	"baton/internal/storage/cache"
	"baton/internal/storage/database"
	"context"
	"math"
	"os"
	"path/filepath"
	"time"
)

const databaseFile = "baton.db"

// Storage is the artifacts and caches under one folder.
type Storage struct {
	Artifacts artifact.Store
	Caches    cache.Store
}

// HasStorage reports whether any run has used the storage in home.
func HasStorage(home string) bool {
	_, err := os.Stat(filepath.Join(home, databaseFile))
	return err == nil
}

// OpenStorage opens or creates the storage in home.
func OpenStorage(ctx context.Context, home string) (*Storage, error) {
	if err := os.MkdirAll(home, 0o700); err != nil {
		return nil, err
	}
	db, err := database.Open(ctx, filepath.Join(home, databaseFile))
	if err != nil {
		return nil, err
	}
	blobs := blob.Disk(filepath.Join(home, "blobs"))
	return &Storage{
		Artifacts: artifact.Store{DB: db, Blobs: blobs},
		Caches:    cache.Store{DB: db, Blobs: blobs},
	}, nil
}

// Close closes the database.
func (s *Storage) Close() error { return s.Artifacts.DB.Close() }

// removeExpired removes the caches that have been idle for too long, and the artifacts that have expired.
func (s *Storage) removeExpired(ctx context.Context) error {
	const noQuota = math.MaxInt64 // The quota is applied when a repository saves, since each run may have its own.
	now := time.Now()
	if _, err := s.Caches.Prune(ctx, "", now.Add(-cache.DefaultIdle), noQuota); err != nil {
		return err
	}
	return s.Artifacts.Sweep(ctx, now)
}
