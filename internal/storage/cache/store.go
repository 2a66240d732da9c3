// Package cache keeps what actions/cache saves, and serves both of its protocols.
package cache

import (
	"baton/internal/storage/blob"
	"baton/internal/storage/database"
	"baton/internal/storage/toolkit"
	"context"
	"errors"
	"time"
)

// kind names caches among blobs and tables.
const kind = "caches"

// GitHub's defaults for one repository.
const (
	DefaultQuota = 10 << 30
	DefaultIdle  = 7 * 24 * time.Hour
)

// abandonedAfter is when an upload whose Baton was killed is given up.
const abandonedAfter = 24 * time.Hour

// Entry is one saved cache, which never changes. Its JSON is stable.
type Entry struct {
	ID         int64         `json:"id"`
	Repository string        `json:"repository"`
	Scope      string        `json:"ref"`
	Key        string        `json:"key"`
	Version    string        `json:"version"`
	Size       int64         `json:"size"`
	Created    database.Time `json:"created_at"`
	Used       database.Time `json:"last_used_at"`

	jobKey   string
	complete bool
}

const columns = `id, repository, scope, key, version, size, created_at, used_at, job_key, complete`

func (e *Entry) fields() []any {
	return []any{&e.ID, &e.Repository, &e.Scope, &e.Key, &e.Version, &e.Size, &e.Created, &e.Used, &e.jobKey, &e.complete}
}

// Store holds cache entries: their facts in a database, their content in blobs.
type Store struct {
	DB    database.DB
	Blobs blob.Store
}

func (s Store) where(ctx context.Context, condition string, args ...any) ([]Entry, error) {
	return database.Rows(ctx, s.DB, (*Entry).fields, `SELECT `+columns+` FROM caches WHERE `+condition, args...)
}

// List returns a repository's entries, or with "" all, the most recently used first.
func (s Store) List(ctx context.Context, repository string) ([]Entry, error) {
	return s.where(ctx, `complete = 1 AND $1 IN ('', repository) ORDER BY used_at DESC, id DESC`, repository)
}

func (s Store) content(id int64) blob.Object { return toolkit.Object(s.Blobs, kind, id) }

// remove deletes the rows first, so that nothing is found whose content is gone.
func (s Store) remove(ctx context.Context, condition string, args ...any) error {
	removed, err := database.Delete(ctx, s.DB, (*Entry).fields, kind, columns, condition, args...)
	for _, e := range removed {
		err = errors.Join(err, s.content(e.ID).Delete(ctx))
	}
	return err
}

// Delete removes an entry.
func (s Store) Delete(ctx context.Context, id int64) error {
	return s.remove(ctx, `id = $1`, id)
}

// Abandon removes the uploads that a job has left unfinished.
func (s Store) Abandon(ctx context.Context, jobKey string) error {
	return s.remove(ctx, `job_key = $1 AND complete = 0`, jobKey)
}

// Prune removes the entries of a repository, or with "" of all, that were last used before a
// moment, and then the least recently used until each repository's fit the quota.
func (s Store) Prune(ctx context.Context, repository string, usedBefore time.Time, quota int64) ([]Entry, error) {
	if err := s.remove(ctx, `complete = 0 AND created_at < $1`, time.Now().Add(-abandonedAfter).UnixMilli()); err != nil {
		return nil, err
	}
	entries, err := s.List(ctx, repository)
	removed := []Entry{}
	used := map[string]int64{}
	for _, e := range entries {
		used[e.Repository] += e.Size
		if used[e.Repository] > quota || e.Used.Before(usedBefore) {
			removed = append(removed, e)
			err = errors.Join(err, s.Delete(ctx, e.ID))
		}
	}
	return removed, err
}

// find searches each scope in turn: for each key, an exact match, or else the newest that starts with it.
func (s Store) find(ctx context.Context, repository string, scopes, keys []string, version string) (*Entry, error) {
	for _, scope := range scopes {
		for _, key := range keys {
			found, err := s.where(ctx, `
				repository = $1 AND scope = $2 AND version = $3 AND complete = 1 AND substr(key, 1, length($4)) = $4
				ORDER BY key = $4 DESC, created_at DESC, id DESC LIMIT 1`, repository, scope, version, key)
			if err != nil {
				return nil, err
			}
			if len(found) > 0 {
				_, err = s.DB.Change(ctx, `UPDATE caches SET used_at = $2 WHERE id = $1`, found[0].ID, time.Now().UnixMilli())
				return &found[0], err
			}
		}
	}
	return nil, nil
}
