// Package artifact keeps the files that jobs pass to each other, and serves GitHub's artifact clients.
package artifact

import (
	"baton/internal/storage/blob"
	"baton/internal/storage/database"
	"baton/internal/storage/toolkit"
	"context"
	"errors"
	"strings"
	"time"
)

// kind names artifacts among blobs and tables.
const kind = "artifacts"

// ZipType is the type of an artifact whose files the client has packed, and of a zip file uploaded as it is.
const ZipType = "application/zip"

// abandonedAfter is when an upload whose Baton was killed is given up.
const abandonedAfter = 24 * time.Hour

// Artifact is one upload of a run. Its JSON is stable.
type Artifact struct {
	ID         int64         `json:"id"`
	Repository string        `json:"repository"`
	RunNumber  int64         `json:"run"`
	Name       string        `json:"name"`
	MIMEType   string        `json:"mime_type"`
	Size       int64         `json:"size"`
	Digest     string        `json:"digest"`
	Created    database.Time `json:"created_at"`
	Expires    database.Time `json:"expires_at"`

	runKey, jobKey string
	// packed tells a zip file that the client made from one that is itself the upload.
	packed bool
}

const columns = `id, repository, run_number, name, mime_type, size, digest, created_at, expires_at, run_key, job_key, packed`

func (a *Artifact) fields() []any {
	return []any{&a.ID, &a.Repository, &a.RunNumber, &a.Name, &a.MIMEType, &a.Size, &a.Digest, &a.Created, &a.Expires, &a.runKey, &a.jobKey, &a.packed}
}

// SameRun reports whether two artifacts come from one run. The keys of its workflows differ only after the last "-".
func (a Artifact) SameRun(b Artifact) bool {
	stem := func(key string) string { return key[:strings.LastIndex(key, "-")+1] }
	return a.RunNumber == b.RunNumber && stem(a.runKey) == stem(b.runKey)
}

// Store holds artifacts: their facts in a database, their content in blobs.
type Store struct {
	DB    database.DB
	Blobs blob.Store
}

// where puts the run with the latest upload first. Ids grow with time, whereas run numbers can start again.
func (s Store) where(ctx context.Context, condition string, args ...any) ([]Artifact, error) {
	return database.Rows(ctx, s.DB, (*Artifact).fields, `SELECT `+columns+` FROM artifacts WHERE `+condition+` ORDER BY MAX(id) OVER (PARTITION BY run_key) DESC, name`, args...)
}

// List returns a repository's artifacts that have not expired, those of the newest run first.
func (s Store) List(ctx context.Context, repository string) ([]Artifact, error) {
	return s.where(ctx, `repository = $1 AND complete = 1 AND expires_at > $2`, repository, time.Now().UnixMilli())
}

// Find returns a page of the artifacts that a filter lets through, the newest first, and counts them all.
func (s Store) Find(ctx context.Context, filter database.Filter, page database.Page) ([]Artifact, int, error) {
	filter.Add("complete = 1 AND expires_at > ?", time.Now().UnixMilli())
	total, countErr := database.Value[int](ctx, s.DB, `SELECT COUNT(*) FROM artifacts WHERE `+filter.Where(), filter.Args...)
	found, err := database.Rows(ctx, s.DB, (*Artifact).fields, `SELECT `+columns+` FROM artifacts WHERE `+filter.Where()+` ORDER BY id DESC`+page.Clause(), filter.Args...)
	return found, total, errors.Join(countErr, err)
}

// Delete removes the artifacts that a filter lets through.
func (s Store) Delete(ctx context.Context, filter database.Filter) error {
	_, err := s.remove(ctx, filter.Where(), filter.Args...)
	return err
}

// RunKey is that of the run that uploaded it.
func (a Artifact) RunKey() string { return a.runKey }

// Path is where its content is served, to a signed URL.
func (a Artifact) Path() string { return toolkit.BlobPath(kind, a.ID) }

// Content returns where an artifact's bytes are.
func (s Store) Content(id int64) blob.Object { return toolkit.Object(s.Blobs, kind, id) }

// remove deletes the rows first, so that nothing is listed whose content is gone.
func (s Store) remove(ctx context.Context, condition string, args ...any) ([]Artifact, error) {
	removed, err := database.Delete(ctx, s.DB, (*Artifact).fields, kind, columns, condition, args...)
	for _, a := range removed {
		err = errors.Join(err, s.Content(a.ID).Delete(ctx))
	}
	return removed, err
}

// Sweep removes the artifacts that have expired, and abandoned uploads.
func (s Store) Sweep(ctx context.Context, now time.Time) error {
	_, err := s.remove(ctx, `expires_at <= $1 OR (complete = 0 AND created_at <= $2)`, now.UnixMilli(), now.Add(-abandonedAfter).UnixMilli())
	return err
}

// Abandon removes the uploads that a job has left unfinished.
func (s Store) Abandon(ctx context.Context, jobKey string) error {
	_, err := s.remove(ctx, `job_key = $1 AND complete = 0`, jobKey)
	return err
}
