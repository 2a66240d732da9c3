package cache

import (
	"baton/internal/storage/jobtoken"
	"baton/internal/storage/toolkit"
	"context"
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

// Service serves both of the protocols of actions/cache. This file has the rules that they share.
type Service struct {
	Store     Store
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
		Store:     s.Store.Blobs,
		Authority: s.Authority,
		Uploading: s.Store.isUploading,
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
		const rule = "expected a version and at most %d keys, each of 1 to %d characters and without a comma"
		return toolkit.Errorf(http.StatusBadRequest, rule, maxKeys, maxKeyLength)
	}
	return nil
}

// lookUp returns the entry to restore, or nil for a miss.
// Clients recognise a denial, here and in reserve, by how its message begins.
func (s Service) lookUp(call toolkit.Call, keys []string, version string) (*Entry, error) {
	if len(call.Job.CacheReads) == 0 {
		return nil, toolkit.Errorf(http.StatusForbidden, "cache read denied: the job's cache-mode does not allow it")
	}
	if err := checkKeys(version, keys...); err != nil {
		return nil, err
	}
	return s.Store.find(call.Request.Context(), call.Job.Repository, call.Job.CacheReads, keys, version)
}

func errTaken() error {
	return toolkit.Errorf(http.StatusConflict, "a cache entry with this key and version exists, or another job is saving it")
}

func (s Service) checkSize(size int64) error {
	if size > s.Quota {
		const refusal = "the cache entry has %d bytes, and the repository's quota is %d"
		return toolkit.Errorf(http.StatusBadRequest, refusal, size, s.Quota)
	}
	return nil
}

// reserve starts an upload into the job's own scope, the only one that it can write.
func (s Service) reserve(call toolkit.Call, key, version string, size int64) (int64, error) {
	ctx := call.Request.Context()
	job := call.Job
	if job.CacheWrite == "" {
		return 0, toolkit.Errorf(http.StatusForbidden, "cache write denied: the job's event or cache-mode does not allow it")
	}
	if err := checkKeys(version, key); err != nil {
		return 0, err
	}
	if err := s.checkSize(size); err != nil {
		return 0, err
	}

	e := Entry{Repository: job.Repository, Scope: job.CacheWrite, Key: key, Version: version, jobKey: job.JobKey}
	if err := s.Store.removeUnfinishedLike(ctx, e); err != nil { // A client that repeats its request starts afresh.
		return 0, err
	}
	rivals, err := s.Store.rivalsOf(ctx, e)
	if err != nil {
		return 0, err
	}
	// The upload of a job that is not known to be running may be dead, so it blocks nothing. If it is not, commit decides.
	if slices.ContainsFunc(rivals, func(rival Entry) bool { return rival.complete || s.Authority.Active(rival.jobKey) }) {
		return 0, errTaken()
	}
	return s.Store.insert(ctx, e)
}

// commit makes an uploaded entry visible, and evicts what no longer fits beside it.
func (s Service) commit(ctx context.Context, e Entry, size int64) error {
	content, err := toolkit.Uploaded(ctx, s.Store.content(e.ID), size)
	if err != nil {
		return err
	}
	if err := content.Close(); err != nil {
		return err
	}
	if err := s.checkSize(size); err != nil {
		return err
	}
	if e.complete { // The client is repeating its request.
		return nil
	}

	committed, err := s.Store.complete(ctx, e, size)
	if err != nil {
		return err
	}
	if !committed {
		return errTaken()
	}
	_, err = s.Store.Prune(ctx, e.Repository, time.Time{}, s.Quota)
	return err
}
