package artifact

import (
	"baton/internal/storage/jobtoken"
	"baton/internal/storage/toolkit"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode"
)

const (
	maxPerJob     = 500
	maxNameLength = 255
)

// Service is GitHub's ArtifactService. A job reaches the artifacts of its own run, and no others.
type Service struct {
	Store
	Authority *jobtoken.Authority
	// Retention is how long an artifact is kept, unless its upload asks for less.
	Retention time.Duration
}

// Register adds the service's routes.
func (s Service) Register(mux *http.ServeMux) {
	const prefix = "POST " + toolkit.TwirpPrefix + "ArtifactService/"
	mux.Handle(prefix+"CreateArtifact", method(s, s.create))
	mux.Handle(prefix+"FinalizeArtifact", method(s, s.finalize))
	mux.Handle(prefix+"ListArtifacts", method(s, s.list))
	mux.Handle(prefix+"GetSignedArtifactURL", method(s, s.sign))
	mux.Handle(prefix+"DeleteArtifact", method(s, s.delete))
	mux.HandleFunc("/_apis/pipelines/", func(w http.ResponseWriter, _ *http.Request) {
		toolkit.WriteError(w, toolkit.Errorf(http.StatusBadRequest, "this artifact protocol is retired, as on GitHub; use version 4 or later of upload-artifact and download-artifact"))
	})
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
		Describe: func(ctx context.Context, id int64, header http.Header) error {
			a, err := only(s.where(ctx, `id = $1`, id))
			header.Set("Content-Type", a.MIMEType)
			header.Set("Content-Disposition", "attachment; filename*=UTF-8''"+strings.ReplaceAll(url.QueryEscape(a.FileName()), "+", "%20"))
			return err
		},
	}
}

func only(found []Artifact, err error) (Artifact, error) {
	if len(found) == 0 {
		return Artifact{}, cmp.Or(err, toolkit.Errorf(http.StatusNotFound, "there is no such artifact"))
	}
	return found[0], err
}

// request has the members of all five methods' requests.
type request struct {
	RunKey     string        `json:"workflow_run_backend_id"`
	Name       string        `json:"name"`
	MIMEType   string        `json:"mime_type"`
	Expires    time.Time     `json:"expires_at"`
	Size       toolkit.Int64 `json:"size"`
	Hash       string        `json:"hash"`
	NameFilter string        `json:"name_filter"`
	IDFilter   toolkit.Int64 `json:"id_filter"`
}

// response has the members of all five methods' responses.
type response struct {
	OK          bool          `json:"ok,omitempty"`
	UploadURL   string        `json:"signed_upload_url,omitempty"`
	DownloadURL string        `json:"signed_url,omitempty"`
	ID          toolkit.Int64 `json:"artifact_id,omitempty"`
	Artifacts   []listed      `json:"artifacts,omitempty"`
}

type listed struct {
	RunKey  string        `json:"workflow_run_backend_id"`
	JobKey  string        `json:"workflow_job_run_backend_id"`
	ID      toolkit.Int64 `json:"database_id"`
	Name    string        `json:"name"`
	Size    toolkit.Int64 `json:"size"`
	Created timestamp     `json:"created_at"`
	Digest  string        `json:"digest"`
}

// timestamp is a time as protobuf's JSON has it. GitHub's clients reject the one or two decimals that Go may write.
type timestamp time.Time

func (t timestamp) MarshalText() ([]byte, error) {
	return time.Time(t).UTC().AppendFormat(nil, "2006-01-02T15:04:05.000Z"), nil
}

func method(s Service, serve func(toolkit.Call, request) (response, error)) http.Handler {
	return toolkit.Method(s.Authority, func(call toolkit.Call, in request) (response, error) {
		if in.RunKey != call.Job.RunKey {
			return response{}, toolkit.Errorf(http.StatusForbidden, "the token is for another run")
		}
		return serve(call, in)
	})
}

func validName(name string) bool {
	return name != "" && name != "." && name != ".." && len(name) <= maxNameLength &&
		!strings.ContainsAny(name, `":<>|*?\/`) && !strings.ContainsFunc(name, unicode.IsControl)
}

func (s Service) create(call toolkit.Call, in request) (response, error) {
	ctx := call.Context()
	job := call.Job
	now := time.Now()
	mimeType, _, err := mime.ParseMediaType(cmp.Or(in.MIMEType, ZipType))
	if err != nil || !validName(in.Name) {
		return response{}, toolkit.Errorf(http.StatusBadRequest, `an artifact needs a valid type, and a name of up to %d bytes without " : < > | * ? \ /`, maxNameLength)
	}
	// Only clients that give a type can skip packing, and then the name is the file's. Nothing else in the request tells.
	packed := 0
	if in.MIMEType == "" || mimeType == ZipType && !strings.HasSuffix(strings.ToLower(in.Name), ".zip") {
		packed = 1
	}
	expires := now.Add(s.Retention)
	if in.Expires.After(now) && in.Expires.Before(expires) {
		expires = in.Expires
	}
	// A client that repeats its request starts afresh, and a new attempt at a job replaces what an earlier one uploaded.
	if _, err := s.remove(ctx, `run_key = $1 AND name = $2 AND (job_key = $3 AND complete = 0 OR job_key <> $3 AND $4 <> '' AND substr(job_key, 1, length($4)) = $4)`,
		job.RunKey, in.Name, job.JobKey, job.Lineage); err != nil {
		return response{}, err
	}
	if own, err := s.where(ctx, `job_key = $1`, job.JobKey); err != nil || len(own) >= maxPerJob {
		return response{}, cmp.Or(err, toolkit.Errorf(http.StatusBadRequest, "a job may upload %d artifacts", maxPerJob))
	}
	id, err := s.DB.NewID(ctx)
	if err != nil {
		return response{}, err
	}
	created, err := s.DB.Change(ctx, `
		INSERT INTO artifacts (id, repository, run_key, run_number, job_key, name, mime_type, created_at, expires_at, packed)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) ON CONFLICT (run_key, name) DO NOTHING`,
		id, job.Repository, job.RunKey, job.RunNumber, job.JobKey, in.Name, mimeType, now.UnixMilli(), expires.UnixMilli(), packed)
	if !created {
		return response{}, cmp.Or(err, toolkit.Errorf(http.StatusConflict, "an artifact with this name already exists on the workflow run"))
	}
	return response{OK: true, UploadURL: s.blobs().URL(call, jobtoken.Upload, id)}, nil
}

// finalize hashes what arrived, so that the digest on record is that of the stored bytes.
func (s Service) finalize(call toolkit.Call, in request) (response, error) {
	ctx := call.Context()
	a, err := only(s.where(ctx, `job_key = $1 AND name = $2`, call.Job.JobKey, in.Name))
	if err != nil {
		return response{}, err
	}
	content, err := toolkit.Uploaded(ctx, s.Content(a.ID), int64(in.Size))
	if err != nil {
		return response{}, err
	}
	defer content.Close()
	hash := sha256.New()
	if _, err := io.CopyBuffer(hash, content.Section(), make([]byte, 256<<10)); err != nil {
		return response{}, err
	}
	digest := fmt.Sprintf("sha256:%x", hash.Sum(nil))
	if in.Hash != "" && in.Hash != digest {
		return response{}, toolkit.Errorf(http.StatusBadRequest, "what was uploaded has the digest %s, not the one given", digest)
	}
	_, err = s.DB.Change(ctx, `UPDATE artifacts SET complete = 1, size = $2, digest = $3 WHERE id = $1 AND complete = 0`, a.ID, content.Size(), digest)
	return response{OK: true, ID: toolkit.Int64(a.ID)}, err
}

func (s Service) list(call toolkit.Call, in request) (out response, err error) {
	found, err := s.where(call.Context(), `run_key = $1 AND complete = 1`, call.Job.RunKey)
	for _, a := range found {
		if cmp.Or(in.NameFilter, a.Name) == a.Name && cmp.Or(int64(in.IDFilter), a.ID) == a.ID {
			out.Artifacts = append(out.Artifacts, listed{a.runKey, a.jobKey, toolkit.Int64(a.ID), a.Name, toolkit.Int64(a.Size), timestamp(a.Created.Time), a.Digest})
		}
	}
	return out, err
}

const ofRunByName = `run_key = $1 AND name = $2 AND complete = 1`

func (s Service) sign(call toolkit.Call, in request) (response, error) {
	a, err := only(s.where(call.Context(), ofRunByName, call.Job.RunKey, in.Name))
	return response{DownloadURL: s.blobs().URL(call, jobtoken.Download, a.ID)}, err
}

func (s Service) delete(call toolkit.Call, in request) (response, error) {
	a, err := only(s.remove(call.Context(), ofRunByName, call.Job.RunKey, in.Name))
	return response{OK: true, ID: toolkit.Int64(a.ID)}, err
}
