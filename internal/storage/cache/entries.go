package cache

import (
	"baton/internal/storage/database"
	"baton/internal/storage/toolkit"
	"context"
	"net/http"
	"time"
)

// This file has the queries of the service, which sees a repository's entries through the token of one job.

// find returns the entry to restore, or nil, and records its use. It searches each scope in turn.
// Within a scope it takes each key in turn: an exact match, or else the newest entry that starts with the key.
func (s Store) find(ctx context.Context, repository string, scopes, keys []string, version string) (*Entry, error) {
	for _, scope := range scopes {
		for _, key := range keys {
			found, err := s.where(ctx, `
				repository = $1 AND scope = $2 AND version = $3 AND complete = 1 AND substr(key, 1, length($4)) = $4
				ORDER BY key = $4 DESC, created_at DESC, id DESC LIMIT 1`, repository, scope, version, key)
			if err != nil {
				return nil, err
			}
			if len(found) == 0 {
				continue
			}
			_, err = s.DB.Change(ctx, `UPDATE caches SET used_at = $2 WHERE id = $1`, found[0].ID, time.Now().UnixMilli())
			if err != nil {
				return nil, err
			}
			return &found[0], nil
		}
	}
	return nil, nil
}

// withKey returns a repository's complete entries that have exactly a key, in every scope and version.
func (s Store) withKey(ctx context.Context, repository, key string) ([]Entry, error) {
	return s.where(ctx, `repository = $1 AND key = $2 AND complete = 1`, repository, key)
}

// rivalsOf returns the entries, complete or not, that have the place that an entry wants.
func (s Store) rivalsOf(ctx context.Context, e Entry) ([]Entry, error) {
	return s.where(ctx, `repository = $1 AND scope = $2 AND version = $3 AND key = $4`, e.Repository, e.Scope, e.Version, e.Key)
}

// isUploading reports whether an entry exists and is not yet complete.
func (s Store) isUploading(ctx context.Context, id int64) (bool, error) {
	return database.Value[bool](ctx, s.DB, `SELECT TRUE FROM caches WHERE id = $1 AND complete = 0`, id)
}

func errNotReserved() error {
	return toolkit.Errorf(http.StatusNotFound, "this job has reserved no such cache entry")
}

// reservedWithID returns an entry that a job has reserved.
func (s Store) reservedWithID(ctx context.Context, jobKey string, id int64) (Entry, error) {
	found, err := s.where(ctx, `job_key = $1 AND id = $2`, jobKey, id)
	return database.First(found, err, errNotReserved())
}

// reservedWithKey returns the last entry that a job has reserved under a key and a version.
func (s Store) reservedWithKey(ctx context.Context, jobKey, key, version string) (Entry, error) {
	found, err := s.where(ctx, `job_key = $1 AND key = $2 AND version = $3 ORDER BY id DESC`, jobKey, key, version)
	return database.First(found, err, errNotReserved())
}

// removeUnfinishedLike removes what the entry's job has begun to upload under the same key and version.
func (s Store) removeUnfinishedLike(ctx context.Context, e Entry) error {
	return s.remove(ctx, `job_key = $1 AND key = $2 AND version = $3 AND complete = 0`, e.jobKey, e.Key, e.Version)
}

// insert stores an upload that has begun, and returns its id.
func (s Store) insert(ctx context.Context, e Entry) (int64, error) {
	id, err := s.DB.NewID(ctx)
	if err != nil {
		return 0, err
	}
	_, err = s.DB.Change(ctx, `
		INSERT INTO caches (id, repository, scope, key, version, job_key, created_at, used_at)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $7)`, id, e.Repository, e.Scope, e.Key, e.Version, e.jobKey, time.Now().UnixMilli())
	if err != nil {
		return 0, err
	}
	return id, nil
}

// complete makes an upload visible. It reports false if another has been completed in its place first.
func (s Store) complete(ctx context.Context, e Entry, size int64) (bool, error) {
	return s.DB.Change(ctx, `
		UPDATE caches SET complete = 1, size = $2, created_at = $3, used_at = $3 WHERE id = $1 AND NOT EXISTS (
			SELECT 1 FROM caches WHERE complete = 1 AND repository = $4 AND scope = $5 AND version = $6 AND key = $7)`,
		e.ID, size, time.Now().UnixMilli(), e.Repository, e.Scope, e.Version, e.Key)
}
