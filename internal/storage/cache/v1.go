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

func (s Service) lookUpV1(w http.ResponseWriter, call toolkit.Call) error {
	query := call.URL.Query()
	e, err := s.lookUp(call, strings.Split(query.Get("keys"), ","), query.Get("version"))
	if e != nil && err == nil {
		toolkit.WriteJSON(w, http.StatusOK, entryV1{e.Key, e.Version, e.Scope, e.Created.Time, s.blobs().URL(call, jobtoken.Download, e.ID)})
	} else if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}

// listV1 lets a client that is debugging a miss show the entries of other versions.
func (s Service) listV1(w http.ResponseWriter, call toolkit.Call) error {
	found, err := s.where(call.Context(), `repository = $1 AND key = $2 AND complete = 1`, call.Job.Repository, call.URL.Query().Get("key"))
	if err != nil {
		return err
	}
	var list struct {
		Count   int       `json:"totalCount"`
		Entries []entryV1 `json:"artifactCaches"`
	}
	for _, e := range found {
		if slices.Contains(call.Job.CacheReads, e.Scope) {
			list.Count = list.Count + 1
			list.Entries = append(list.Entries, entryV1{e.Key, e.Version, e.Scope, e.Created.Time, ""})
		}
	}
	toolkit.WriteJSON(w, http.StatusOK, list)
	return nil
}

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
	return responseV1{id}, err
}

func (s Service) ownV1(call toolkit.Call) (Entry, error) {
	id, _ := strconv.ParseInt(call.PathValue("id"), 10, 64) // no entry has the id 0
	return s.own(call, `id = $2`, id)
}

// partAt names a part after its offset, so that the names sort in order.
func partAt(offset int64) string { return fmt.Sprintf("%020d", offset) }

func (s Service) uploadV1(w http.ResponseWriter, call toolkit.Call) error {
	e, err := s.ownV1(call)
	if err != nil {
		return err
	}
	var first, last int64
	switch _, err := fmt.Sscanf(call.Header.Get("Content-Range"), "bytes %d-%d/", &first, &last); {
	case e.complete:
		return errTaken()
	case err != nil || first < 0 || last < first:
		return toolkit.Errorf(http.StatusBadRequest, "expected Content-Range: bytes FIRST-LAST/*")
	case last >= s.Quota:
		return s.checkSize(max(last, last+1))
	}
	if _, err := s.content(e.ID).PutPart(call.Context(), partAt(first), http.MaxBytesReader(w, call.Body, last-first+1)); err != nil {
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
	sizes, err := s.content(e.ID).Parts(call.Context())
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
	if err := s.content(e.ID).Assemble(call.Context(), names); err != nil {
		return responseV1{}, err
	}
	return responseV1{e.ID}, s.commit(call.Context(), e, in.Size)
}
