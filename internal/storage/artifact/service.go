package artifact

import (
	"baton/internal/storage/database"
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
	maxPerJob      = 500
	maxNameLength  = 255
	hashBufferSize = 256 << 10
)

// Service is GitHub's ArtifactService. A job reaches the artifacts of its own run, and no others.
type Service struct {
	Store     Store
	Authority *jobtoken.Authority
	// Retention is how long an artifact is kept, unless its upload asks for less.
	Retention time.Duration
}

// Register adds the service's routes.
func (s Service) Register(mux *http.ServeMux) {
	const prefix = "POST " + toolkit.TwirpPrefix + "ArtifactService/"
	mux.Handle(prefix+"CreateArtifact", s.method(s.create))
	mux.Handle(prefix+"FinalizeArtifact", s.method(s.finalize))
	mux.Handle(prefix+"ListArtifacts", s.method(s.list))
	mux.Handle(prefix+"GetSignedArtifactURL", s.method(s.sign))
	mux.Handle(prefix+"DeleteArtifact", s.method(s.delete))
	mux.HandleFunc("/_apis/pipelines/", func(w http.ResponseWriter, _ *http.Request) {
		const retired = "this artifact protocol is retired, as on GitHub; " +
			"use version 4 or later of upload-artifact and download-artifact"
		toolkit.WriteError(w, toolkit.Errorf(http.StatusBadRequest, retired))
	})
	s.blobs().Register(mux)
}

func (s Service) blobs() toolkit.Blobs {
	return toolkit.Blobs{
		Kind:      kind,
		Store:     s.Store.Blobs,
		Authority: s.Authority,
		Uploading: s.Store.isUploading,
		Describe:  s.describeDownload,
	}
}

func (s Service) describeDownload(ctx context.Context, id int64, header http.Header) error {
	a, err := s.Store.byID(ctx, id)
	if err != nil {
		return err
	}
	escaped := strings.ReplaceAll(url.QueryEscape(a.FileName()), "+", "%20")
	header.Set("Content-Type", a.MIMEType)
	header.Set("Content-Disposition", "attachment; filename*=UTF-8''"+escaped)
	return nil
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

// listed is an artifact in the answer to ListArtifacts.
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

// method serves one of the five methods, for the run of the caller's token only.
func (s Service) method(serve func(toolkit.Call, request) (response, error)) http.Handler {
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

// newArtifact checks a request to create an artifact, and returns that artifact without its id.
func (s Service) newArtifact(job jobtoken.Job, in request) (Artifact, error) {
	mimeType, _, err := mime.ParseMediaType(cmp.Or(in.MIMEType, ZipType))
	if err != nil || !validName(in.Name) {
		const rule = `an artifact needs a valid type, and a name of up to %d bytes without " : < > | * ? \ /`
		return Artifact{}, toolkit.Errorf(http.StatusBadRequest, rule, maxNameLength)
	}
	now := time.Now()
	expires := now.Add(s.Retention)
	if in.Expires.After(now) && in.Expires.Before(expires) {
		expires = in.Expires
	}

	// Only the clients that give a type can skip packing, and then the name is the file's. Nothing else in the request tells.
	isZipFile := strings.HasSuffix(strings.ToLower(in.Name), ".zip")
	return Artifact{
		Repository: job.Repository,
		RunNumber:  job.RunNumber,
		Name:       in.Name,
		MIMEType:   mimeType,
		Created:    database.At(now),
		Expires:    database.At(expires),
		runKey:     job.RunKey,
		jobKey:     job.JobKey,
		packed:     in.MIMEType == "" || mimeType == ZipType && !isZipFile,
	}, nil
}

func (s Service) create(call toolkit.Call, in request) (response, error) {
	ctx := call.Request.Context()
	a, err := s.newArtifact(call.Job, in)
	if err != nil {
		return response{}, err
	}
	if err := s.Store.removeSuperseded(ctx, call.Job, a.Name); err != nil {
		return response{}, err
	}
	uploads, err := s.Store.countOfJob(ctx, call.Job.JobKey)
	if err != nil {
		return response{}, err
	}
	if uploads >= maxPerJob {
		return response{}, toolkit.Errorf(http.StatusBadRequest, "a job may upload %d artifacts", maxPerJob)
	}

	a.ID, err = s.Store.DB.NewID(ctx)
	if err != nil {
		return response{}, err
	}
	created, err := s.Store.insert(ctx, a)
	if err != nil {
		return response{}, err
	}
	if !created {
		return response{}, toolkit.Errorf(http.StatusConflict, "an artifact with this name already exists on the workflow run")
	}
	return response{OK: true, UploadURL: s.blobs().URL(call, jobtoken.Upload, a.ID)}, nil
}

// finalize hashes what has arrived, so that the digest on record is that of the stored bytes.
func (s Service) finalize(call toolkit.Call, in request) (response, error) {
	ctx := call.Request.Context()
	a, err := s.Store.uploadOf(ctx, call.Job.JobKey, in.Name)
	if err != nil {
		return response{}, err
	}
	content, err := toolkit.Uploaded(ctx, s.Store.Content(a.ID), int64(in.Size))
	if err != nil {
		return response{}, err
	}
	defer content.Close()

	hash := sha256.New()
	if _, err := io.CopyBuffer(hash, content.Section(), make([]byte, hashBufferSize)); err != nil {
		return response{}, err
	}
	digest := fmt.Sprintf("sha256:%x", hash.Sum(nil))
	if in.Hash != "" && in.Hash != digest {
		return response{}, toolkit.Errorf(http.StatusBadRequest, "what was uploaded has the digest %s, not the one given", digest)
	}
	if err := s.Store.complete(ctx, a.ID, content.Size(), digest); err != nil {
		return response{}, err
	}
	return response{OK: true, ID: toolkit.Int64(a.ID)}, nil
}

func (s Service) list(call toolkit.Call, in request) (response, error) {
	all, err := s.Store.completeOfRun(call.Request.Context(), call.Job.RunKey)
	if err != nil {
		return response{}, err
	}
	var out response
	for _, a := range all {
		id := toolkit.Int64(a.ID)
		if in.NameFilter != "" && in.NameFilter != a.Name || in.IDFilter != 0 && in.IDFilter != id {
			continue
		}
		out.Artifacts = append(out.Artifacts, listed{
			RunKey:  a.runKey,
			JobKey:  a.jobKey,
			ID:      id,
			Name:    a.Name,
			Size:    toolkit.Int64(a.Size),
			Created: timestamp(a.Created.Time),
			Digest:  a.Digest,
		})
	}
	return out, nil
}

func (s Service) sign(call toolkit.Call, in request) (response, error) {
	a, err := s.Store.named(call.Request.Context(), call.Job.RunKey, in.Name)
	if err != nil {
		return response{}, err
	}
	return response{DownloadURL: s.blobs().URL(call, jobtoken.Download, a.ID)}, nil
}

func (s Service) delete(call toolkit.Call, in request) (response, error) {
	a, err := s.Store.removeNamed(call.Request.Context(), call.Job.RunKey, in.Name)
	if err != nil {
		return response{}, err
	}
	return response{OK: true, ID: toolkit.Int64(a.ID)}, nil
}
