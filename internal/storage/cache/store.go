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

// kind is the name of the table of cache entries, and of their folder among the blobs.
const kind = "caches"

// GitHub's defaults for one repository.
const (
	DefaultQuota = 10 << 30
	DefaultIdle  = 7 * 24 * time.Hour
)

// abandonedAfter is how long an unfinished upload is kept. One stays unfinished if its Baton was killed.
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
	if err != nil {
		return err
	}
	var failures []error
	for _, e := range removed {
		failures = append(failures, s.content(e.ID).Delete(ctx))
	}
	return errors.Join(failures...)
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
	if err != nil {
		return nil, err
	}

	removed := []Entry{}
	var failures []error
	used := map[string]int64{}
	for _, e := range entries {
		used[e.Repository] += e.Size
		if used[e.Repository] > quota || e.Used.Before(usedBefore) {
			removed = append(removed, e)
			failures = append(failures, s.Delete(ctx, e.ID))
		}
	}
	return removed, errors.Join(failures...)
}
