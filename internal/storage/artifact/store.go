// Package artifact keeps the files that jobs pass to each other, and serves GitHub's artifact clients.
package artifact

import (
	"baton/internal/storage/blob"
	"baton/internal/storage/database"
	"baton/internal/storage/toolkit"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

// kind is the name of the table of artifacts, and of their folder among the blobs.
const kind = "artifacts"

// ZipType is the type of an artifact whose files the client has packed, and of a zip file uploaded as it is.
const ZipType = "application/zip"

// abandonedAfter is how long an unfinished upload is kept. One stays unfinished if its Baton was killed.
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
	return []any{
		&a.ID, &a.Repository, &a.RunNumber, &a.Name, &a.MIMEType, &a.Size, &a.Digest,
		&a.Created, &a.Expires, &a.runKey, &a.jobKey, &a.packed,
	}
}

// SameRun reports whether two artifacts come from one local run. The keys of its workflows differ only after the last "-".
func (a Artifact) SameRun(b Artifact) bool {
	stem := func(key string) string { return key[:strings.LastIndex(key, "-")+1] }
	return a.RunNumber == b.RunNumber && stem(a.runKey) == stem(b.runKey)
}

// RunKey returns the key of the run that uploaded the artifact.
func (a Artifact) RunKey() string { return a.runKey }

// Path returns the path at which a signed URL gets the artifact's content.
func (a Artifact) Path() string { return toolkit.BlobPath(kind, a.ID) }

// FileName returns what the artifact is called when it is saved without being unpacked.
func (a Artifact) FileName() string {
	if a.packed && !strings.HasSuffix(a.Name, ".zip") {
		return a.Name + ".zip"
	}
	return a.Name
}

// Store holds artifacts: their facts in a database, their content in blobs.
type Store struct {
	DB    database.DB
	Blobs blob.Store
}

// Content returns the object that holds an artifact's bytes.
func (s Store) Content(id int64) blob.Object { return toolkit.Object(s.Blobs, kind, id) }

// where puts the run with the latest upload first. It goes by ids, which grow with time, since run numbers can start again.
func (s Store) where(ctx context.Context, condition string, args ...any) ([]Artifact, error) {
	const order = ` ORDER BY MAX(id) OVER (PARTITION BY run_key) DESC, name`
	return database.Rows(ctx, s.DB, (*Artifact).fields, `SELECT `+columns+` FROM artifacts WHERE `+condition+order, args...)
}

// List returns a repository's artifacts that have not expired, those of the newest run first.
func (s Store) List(ctx context.Context, repository string) ([]Artifact, error) {
	return s.where(ctx, `repository = $1 AND complete = 1 AND expires_at > $2`, repository, time.Now().UnixMilli())
}

// Filter chooses artifacts. A field that is left empty lets all through.
type Filter struct {
	Repository, RunKey, Name string
}

// available returns the conditions for the filter's artifacts that are complete and have not expired.
func (f Filter) available() database.Filter {
	var conditions database.Filter
	conditions.Add("complete = 1 AND expires_at > ?", time.Now().UnixMilli())
	if f.Repository != "" {
		conditions.Add("repository = ?", f.Repository)
	}
	if f.RunKey != "" {
		conditions.Add("run_key = ?", f.RunKey)
	}
	if f.Name != "" {
		conditions.Add("name = ?", f.Name)
	}
	return conditions
}

// Find returns a page of the artifacts that a filter lets through, the newest first, and counts them all.
func (s Store) Find(ctx context.Context, filter Filter, page database.Page) ([]Artifact, int, error) {
	conditions := filter.available()
	from := ` FROM artifacts WHERE ` + conditions.Where()
	total, err := database.Value[int](ctx, s.DB, `SELECT COUNT(*)`+from, conditions.Args...)
	if err != nil {
		return nil, 0, fmt.Errorf("count artifacts: %w", err)
	}
	query := `SELECT ` + columns + from + ` ORDER BY id DESC` + page.Clause()
	found, err := database.Rows(ctx, s.DB, (*Artifact).fields, query, conditions.Args...)
	if err != nil {
		return nil, 0, fmt.Errorf("list artifacts: %w", err)
	}
	return found, total, nil
}

// Get returns the artifact that has an id. It reports false if there is none, or if the filter does not let it through.
func (s Store) Get(ctx context.Context, filter Filter, id int64) (Artifact, bool, error) {
	conditions := filter.available()
	conditions.Add("id = ?", id)
	found, err := s.where(ctx, conditions.Where(), conditions.Args...)
	if err != nil {
		return Artifact{}, false, fmt.Errorf("find artifact %d: %w", id, err)
	}
	if len(found) == 0 {
		return Artifact{}, false, nil
	}
	return found[0], true, nil
}

// Delete removes an artifact.
func (s Store) Delete(ctx context.Context, id int64) error {
	_, err := s.remove(ctx, `id = $1`, id)
	return err
}

// DeleteRun removes all of a run's artifacts, the unfinished ones too.
func (s Store) DeleteRun(ctx context.Context, runKey string) error {
	_, err := s.remove(ctx, `run_key = $1`, runKey)
	return err
}

// Sweep removes the artifacts that have expired, and abandoned uploads.
func (s Store) Sweep(ctx context.Context, now time.Time) error {
	abandoned := now.Add(-abandonedAfter)
	_, err := s.remove(ctx, `expires_at <= $1 OR (complete = 0 AND created_at <= $2)`, now.UnixMilli(), abandoned.UnixMilli())
	return err
}

// Abandon removes the uploads that a job has left unfinished.
func (s Store) Abandon(ctx context.Context, jobKey string) error {
	_, err := s.remove(ctx, `job_key = $1 AND complete = 0`, jobKey)
	return err
}

// remove deletes the rows first, so that nothing is listed whose content is gone.
func (s Store) remove(ctx context.Context, condition string, args ...any) ([]Artifact, error) {
	removed, err := database.Delete(ctx, s.DB, (*Artifact).fields, kind, columns, condition, args...)
	if err != nil {
		return nil, err
	}
	var failures []error
	for _, a := range removed {
		failures = append(failures, s.Content(a.ID).Delete(ctx))
	}
	return removed, errors.Join(failures...)
}
