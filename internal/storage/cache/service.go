package cache

import (
	"baton/internal/storage/jobtoken"
	"baton/internal/storage/toolkit"
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// GitHub's limits on keys.
const (
	maxKeys      = 10
	maxKeyLength = 512
)

// Service holds the rules that both protocols share.
type Service struct {
	Store
	Authority *jobtoken.Authority
	// Quota is how many bytes one repository may keep.
	Quota int64
}

// Register adds the routes of both protocols.
func (s Service) Register(mux *http.ServeMux) {
	s.registerV1(mux)
	s.registerV2(mux)
	s.blobs().Register(mux)
}

func (s Service) blobs() toolkit.Blobs {
	return toolkit.Blobs{
		Kind:      kind,
		Store:     s.Blobs,
		Authority: s.Authority,
		Uploading: func(ctx context.Context, id int64) (bool, error) {
			found, err := s.where(ctx, `id = $1 AND complete = 0`, id)
			return len(found) > 0, err
		},
		Describe: func(_ context.Context, _ int64, header http.Header) error {
			header.Set("Content-Type", "application/octet-stream")
			return nil
		},
	}
}

func checkKeys(version string, keys ...string) error {
	invalid := func(key string) bool {
		return key == "" || utf8.RuneCountInString(key) > maxKeyLength || strings.ContainsAny(key, ",\x00")
	}
	if len(keys) > maxKeys || invalid(version) || slices.ContainsFunc(keys, invalid) {
		return toolkit.Errorf(http.StatusBadRequest, "expected a version and at most %d keys, each of 1 to %d characters and without a comma", maxKeys, maxKeyLength)
	}
	return nil
}

// lookUp returns nil for a miss. Clients recognise the beginnings of the two messages of denial.
func (s Service) lookUp(call toolkit.Call, keys []string, version string) (*Entry, error) {
	if len(call.Job.CacheReads) == 0 {
		return nil, toolkit.Errorf(http.StatusForbidden, "cache read denied: the job's cache-mode does not allow it")
	}
	if err := checkKeys(version, keys...); err != nil {
		return nil, err
	}
	return s.find(call.Context(), call.Job.Repository, call.Job.CacheReads, keys, version)
}

func errTaken() error {
	return toolkit.Errorf(http.StatusConflict, "a cache entry with this key and version exists, or another job is saving it")
}

func (s Service) checkSize(size int64) error {
	if size > s.Quota {
		return toolkit.Errorf(http.StatusBadRequest, "the cache entry has %d bytes, and the repository's quota is %d", size, s.Quota)
	}
	return nil
}

// reserve starts an upload into the job's own scope, the only one that it can write.
func (s Service) reserve(call toolkit.Call, key, version string, size int64) (int64, error) {
	ctx := call.Context()
	job := call.Job
	if job.CacheWrite == "" {
		return 0, toolkit.Errorf(http.StatusForbidden, "cache write denied: the job's event or cache-mode does not allow it")
	}
	if err := cmp.Or(checkKeys(version, key), s.checkSize(size)); err != nil {
		return 0, err
	}
	// A client that repeats its request starts afresh.
	removeErr := s.remove(ctx, `job_key = $1 AND key = $2 AND version = $3 AND complete = 0`, job.JobKey, key, version)
	rivals, rivalsErr := s.where(ctx, `repository = $1 AND scope = $2 AND version = $3 AND key = $4`, job.Repository, job.CacheWrite, version, key)
	id, err := s.DB.NewID(ctx)
	if err = errors.Join(removeErr, rivalsErr, err); err != nil {
		return 0, err
	}
	// An upload of another process may be dead, so it blocks nothing; commit settles a tie.
	if slices.ContainsFunc(rivals, func(e Entry) bool { return e.complete || s.Authority.Active(e.jobKey) }) {
		return 0, errTaken()
	}
	_, err = s.DB.Change(ctx, `
		INSERT INTO caches (id, repository, scope, key, version, job_key, created_at, used_at) VALUES ($1, $2, $3, $4, $5, $6, $7, $7)`,
		id, job.Repository, job.CacheWrite, key, version, job.JobKey, time.Now().UnixMilli())
	return id, err
}

// own returns an entry that the calling job reserved.
func (s Service) own(call toolkit.Call, condition string, args ...any) (Entry, error) {
	found, err := s.where(call.Context(), `job_key = $1 AND `+condition, append([]any{call.Job.JobKey}, args...)...)
	if len(found) == 0 {
		return Entry{}, cmp.Or(err, toolkit.Errorf(http.StatusNotFound, "this job has reserved no such cache entry"))
	}
	return found[0], err
}

// commit makes an uploaded entry visible, and evicts what no longer fits beside it.
func (s Service) commit(ctx context.Context, e Entry, size int64) error {
	content, err := toolkit.Uploaded(ctx, s.content(e.ID), size)
	if err != nil {
		return err
	}
	if err := cmp.Or(content.Close(), s.checkSize(size)); err != nil || e.complete {
		return err
	}
	committed, err := s.DB.Change(ctx, `
		UPDATE caches SET complete = 1, size = $2, created_at = $3, used_at = $3 WHERE id = $1 AND NOT EXISTS (
			SELECT 1 FROM caches WHERE complete = 1 AND repository = $4 AND scope = $5 AND version = $6 AND key = $7)`,
		e.ID, size, time.Now().UnixMilli(), e.Repository, e.Scope, e.Version, e.Key)
	if !committed {
		return cmp.Or(err, errTaken())
	}
	_, err = s.Prune(ctx, e.Repository, time.Time{}, s.Quota)
	return err
}
