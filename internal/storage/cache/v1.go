package cache

import (
	"baton/internal/storage/blob"
	"baton/internal/storage/jobtoken"
	"baton/internal/storage/toolkit"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// registerV1 serves the REST protocol that clients speak to any server but github.com.
func (s Service) registerV1(mux *http.ServeMux) {
	const base = " /_apis/artifactcache/"
	mux.Handle("GET"+base+"cache", toolkit.Authenticated(s.Authority, s.lookUpV1))
	mux.Handle("GET"+base+"caches", toolkit.Authenticated(s.Authority, s.listV1))
	mux.Handle("POST"+base+"caches", toolkit.Method(s.Authority, s.reserveV1))
	mux.Handle("PATCH"+base+"caches/{id}", toolkit.Authenticated(s.Authority, s.uploadV1))
	mux.Handle("POST"+base+"caches/{id}", toolkit.Method(s.Authority, s.commitV1))
}

type entryV1 struct {
	Key      string    `json:"cacheKey"`
	Version  string    `json:"cacheVersion"`
	Scope    string    `json:"scope"`
	Created  time.Time `json:"creationTime"`
	Location string    `json:"archiveLocation,omitempty"`
}

func describeV1(e Entry) entryV1 {
	return entryV1{Key: e.Key, Version: e.Version, Scope: e.Scope, Created: e.Created.Time}
}

func (s Service) lookUpV1(w http.ResponseWriter, call toolkit.Call) error {
	query := call.Request.URL.Query()
	e, err := s.lookUp(call, strings.Split(query.Get("keys"), ","), query.Get("version"))
	if err != nil {
		return err
	}
	if e == nil {
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
	hit := describeV1(*e)
	hit.Location = s.blobs().URL(call, jobtoken.Download, e.ID)
	toolkit.WriteJSON(w, http.StatusOK, hit)
	return nil
}

// listV1 lets a client that is debugging a miss show the entries of other versions.
func (s Service) listV1(w http.ResponseWriter, call toolkit.Call) error {
	found, err := s.Store.withKey(call.Request.Context(), call.Job.Repository, call.Request.URL.Query().Get("key"))
	if err != nil {
		return err
	}
	var list struct {
		Count   int       `json:"totalCount"`
		Entries []entryV1 `json:"artifactCaches"`
	}
	for _, e := range found {
		if slices.Contains(call.Job.CacheReads, e.Scope) {
			list.Count++
			list.Entries = append(list.Entries, describeV1(e))
		}
	}
	toolkit.WriteJSON(w, http.StatusOK, list)
	return nil
}

// requestV1 has the members of the requests that reserve an entry and that commit it.
type requestV1 struct {
	Key       string `json:"key"`
	Version   string `json:"version"`
	CacheSize int64  `json:"cacheSize"`
	Size      int64  `json:"size"`
}

type responseV1 struct {
	ID int64 `json:"cacheId"`
}

func (s Service) reserveV1(call toolkit.Call, in requestV1) (responseV1, error) {
	id, err := s.reserve(call, in.Key, in.Version, in.CacheSize)
	if err != nil {
		return responseV1{}, err
	}
	return responseV1{ID: id}, nil
}

// ownV1 returns the entry that the path names, if the calling job has reserved it.
func (s Service) ownV1(call toolkit.Call) (Entry, error) {
	id, _ := strconv.ParseInt(call.Request.PathValue("id"), 10, 64) // What is no number becomes 0, which no entry has.
	return s.Store.reservedWithID(call.Request.Context(), call.Job.JobKey, id)
}

// partAt names a part after its offset, so that the names sort in order.
func partAt(offset int64) string { return fmt.Sprintf("%020d", offset) }

func (s Service) uploadV1(w http.ResponseWriter, call toolkit.Call) error {
	e, err := s.ownV1(call)
	if err != nil {
		return err
	}
	if e.complete {
		return errTaken()
	}
	var first, last int64
	_, err = fmt.Sscanf(call.Request.Header.Get("Content-Range"), "bytes %d-%d/", &first, &last)
	if err != nil || first < 0 || last < first {
		return toolkit.Errorf(http.StatusBadRequest, "expected Content-Range: bytes FIRST-LAST/*")
	}
	if last >= s.Quota {
		return s.checkSize(max(last, last+1)) // The sum can overflow.
	}

	body := http.MaxBytesReader(w, call.Request.Body, last-first+1)
	if _, err := s.Store.content(e.ID).PutPart(call.Request.Context(), partAt(first), body); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (s Service) commitV1(call toolkit.Call, in requestV1) (responseV1, error) {
	e, err := s.ownV1(call)
	if err != nil {
		return responseV1{}, err
	}
	ctx := call.Request.Context()
	content := s.Store.content(e.ID)
	sizes, err := content.Parts(ctx)
	if err != nil {
		return responseV1{}, err
	}

	names := slices.Sorted(maps.Keys(sizes))
	offset := int64(0)
	for _, name := range names {
		if name != partAt(offset) {
			return responseV1{}, fmt.Errorf("%w: no part starts at byte %d", blob.ErrIncomplete, offset)
		}
		offset += sizes[name]
	}

	if err := content.Assemble(ctx, names); err != nil {
		return responseV1{}, err
	}
	if err := s.commit(ctx, e, in.Size); err != nil {
		return responseV1{}, err
	}
	return responseV1{ID: e.ID}, nil
}
