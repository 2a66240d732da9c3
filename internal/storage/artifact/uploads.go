package artifact

import (
	"baton/internal/storage/database"
	"baton/internal/storage/jobtoken"
	"baton/internal/storage/toolkit"
	"context"
	"net/http"
)

// This file has the queries of the service, which sees a run's artifacts through the token of one job.

// errNoArtifact is the answer for an artifact that does not exist, or that the job may not see.
func errNoArtifact() error { return toolkit.Errorf(http.StatusNotFound, "there is no such artifact") }

func (s Store) byID(ctx context.Context, id int64) (Artifact, error) {
	found, err := s.where(ctx, `id = $1`, id)
	return database.First(found, err, errNoArtifact())
}

// isUploading reports whether an artifact exists and is not yet complete.
func (s Store) isUploading(ctx context.Context, id int64) (bool, error) {
	return database.Value[bool](ctx, s.DB, `SELECT TRUE FROM artifacts WHERE id = $1 AND complete = 0`, id)
}

// uploadOf returns one of a job's own artifacts, complete or not.
func (s Store) uploadOf(ctx context.Context, jobKey, name string) (Artifact, error) {
	found, err := s.where(ctx, `job_key = $1 AND name = $2`, jobKey, name)
	return database.First(found, err, errNoArtifact())
}

func (s Store) countOfJob(ctx context.Context, jobKey string) (int, error) {
	return database.Value[int](ctx, s.DB, `SELECT COUNT(*) FROM artifacts WHERE job_key = $1`, jobKey)
}

// completeOfRun lists a run's complete artifacts, by name.
func (s Store) completeOfRun(ctx context.Context, runKey string) ([]Artifact, error) {
	return s.where(ctx, `run_key = $1 AND complete = 1`, runKey)
}

const completeWithName = `run_key = $1 AND name = $2 AND complete = 1`

func (s Store) named(ctx context.Context, runKey, name string) (Artifact, error) {
	found, err := s.where(ctx, completeWithName, runKey, name)
	return database.First(found, err, errNoArtifact())
}

// removeNamed deletes one of a run's complete artifacts, and returns it.
func (s Store) removeNamed(ctx context.Context, runKey, name string) (Artifact, error) {
	removed, err := s.remove(ctx, completeWithName, runKey, name)
	return database.First(removed, err, errNoArtifact())
}

// removeSuperseded makes way for a job's upload. It removes an unfinished upload of the same name by the job itself,
// whose client is repeating its request, and any upload of that name by an earlier try of the same leg.
func (s Store) removeSuperseded(ctx context.Context, job jobtoken.Job, name string) error {
	const (
		ownUnfinished = `job_key = $3 AND complete = 0`
		ofEarlierTry  = `job_key <> $3 AND $4 <> '' AND substr(job_key, 1, length($4)) = $4`
		superseded    = `run_key = $1 AND name = $2 AND (` + ownUnfinished + ` OR ` + ofEarlierTry + `)`
	)
	_, err := s.remove(ctx, superseded, job.RunKey, name, job.JobKey, job.Lineage)
	return err
}

// insert stores an upload that has begun. It reports false if its run has an artifact of that name.
func (s Store) insert(ctx context.Context, a Artifact) (bool, error) {
	packed := 0 // The column is an integer.
	if a.packed {
		packed = 1
	}
	return s.DB.Change(ctx, `
		INSERT INTO artifacts (id, repository, run_key, run_number, job_key, name, mime_type, created_at, expires_at, packed)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) ON CONFLICT (run_key, name) DO NOTHING`,
		a.ID, a.Repository, a.runKey, a.RunNumber, a.jobKey, a.Name, a.MIMEType, a.Created, a.Expires, packed)
}

// complete makes an upload visible. It changes nothing if the upload is complete already.
func (s Store) complete(ctx context.Context, id, size int64, digest string) error {
	const query = `UPDATE artifacts SET complete = 1, size = $2, digest = $3 WHERE id = $1 AND complete = 0`
	_, err := s.DB.Change(ctx, query, id, size, digest)
	return err
}
