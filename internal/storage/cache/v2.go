package cache

import (
	"baton/internal/storage/jobtoken"
	"baton/internal/storage/toolkit"
	"errors"
	"net/http"
)

// registerV2 serves GitHub's CacheService.
func (s Service) registerV2(mux *http.ServeMux) {
	const prefix = "POST " + toolkit.TwirpPrefix + "CacheService/"
	mux.Handle(prefix+"GetCacheEntryDownloadURL", toolkit.Method(s.Authority, s.lookUpV2))
	mux.Handle(prefix+"CreateCacheEntry", toolkit.Method(s.Authority, s.reserveV2))
	mux.Handle(prefix+"FinalizeCacheEntryUpload", toolkit.Method(s.Authority, s.commitV2))
}

// requestV2 has the members of all three methods' requests.
type requestV2 struct {
	Key         string        `json:"key"`
	RestoreKeys []string      `json:"restore_keys"`
	Version     string        `json:"version"`
	Size        toolkit.Int64 `json:"size_bytes"`
}

// responseV2 has the members of all three methods' responses.
type responseV2 struct {
	OK          bool          `json:"ok"`
	Message     string        `json:"message,omitempty"`
	DownloadURL string        `json:"signed_download_url,omitempty"`
	MatchedKey  string        `json:"matched_key,omitempty"`
	UploadURL   string        `json:"signed_upload_url,omitempty"`
	ID          toolkit.Int64 `json:"entry_id,omitempty"`
}

func (s Service) lookUpV2(call toolkit.Call, in requestV2) (responseV2, error) {
	keys := in.RestoreKeys
	if len(keys) == 0 || keys[0] != in.Key { // BuildKit repeats the key among the restore keys.
		keys = append([]string{in.Key}, keys...)
	}
	e, err := s.lookUp(call, keys, in.Version)
	if err != nil {
		return responseV2{}, err
	}
	if e == nil {
		return responseV2{OK: false}, nil
	}
	return responseV2{OK: true, DownloadURL: s.blobs().URL(call, jobtoken.Download, e.ID), MatchedKey: e.Key}, nil
}

func (s Service) reserveV2(call toolkit.Call, in requestV2) (responseV2, error) {
	id, err := s.reserve(call, in.Key, in.Version, 0)
	if denied, ok := errors.AsType[*toolkit.Error](err); ok && denied.Status == http.StatusForbidden {
		return responseV2{Message: denied.Message}, nil
	}
	if err != nil {
		return responseV2{}, err
	}
	return responseV2{OK: true, UploadURL: s.blobs().URL(call, jobtoken.Upload, id)}, nil
}

func (s Service) commitV2(call toolkit.Call, in requestV2) (responseV2, error) {
	ctx := call.Request.Context()
	e, err := s.Store.reservedWithKey(ctx, call.Job.JobKey, in.Key, in.Version)
	if err != nil {
		return responseV2{}, err
	}
	if err := s.commit(ctx, e, int64(in.Size)); err != nil {
		return responseV2{}, err
	}
	return responseV2{OK: true, ID: toolkit.Int64(e.ID)}, nil
}
