package store

import (
	"baton/internal/engine/matching"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"baton/internal/server/runs/logstore"
	"baton/internal/storage/database"
	"context"
	"crypto/sha256"
	"fmt"
)

// Lease is one attempt at a job on a runner. Its id is the epoch that each of the runner's writes carries.
type Lease struct {
	ID, JobID, RunID, RepositoryID, RunnerID int64
	RunnerName                               string
	Session                                  int64
	Share                                    matching.Share
	// StopReason is set once the job should wind down.
	StopReason              string
	StopAtOnce              bool
	Started, Expires, Ended database.Time
	LogSize                 int64
	Readings                report.Readings
	// Result is the job so far. Only Attempts reads it.
	Result result.Job
}

// Log names the lease's.
func (l Lease) Log() logstore.Log { return logstore.Log{Run: l.RunID, Lease: l.ID} }

// Lineage starts the key, in the artifact and cache services, of every attempt at a leg.
func Lineage(leg string) string { return fmt.Sprintf("%.8x-", sha256.Sum256([]byte(leg))) }

// JobKey is that of one attempt at a leg.
func JobKey(leg string, lease int64) string { return fmt.Sprint(Lineage(leg), lease) }

// LeaseOfKey is the inverse of JobKey.
func LeaseOfKey(key string) int64 { return lastNumber(key) }

const leaseColumns = `id, job_id, run_id, repository_id, runner_id, runner_name, session, share, stop_reason, stop_at_once, started_at, expires_at, ended_at, log_size, readings`

func (l *Lease) fields() []any {
	return []any{
		&l.ID, &l.JobID, &l.RunID, &l.RepositoryID, &l.RunnerID, &l.RunnerName, &l.Session, database.JSON(&l.Share),
		&l.StopReason, &l.StopAtOnce, &l.Started, &l.Expires, &l.Ended, &l.LogSize, database.JSON(&l.Readings),
	}
}

// Leases returns those that meet a condition, without their results.
func Leases(ctx context.Context, q database.Querier, condition string, args ...any) ([]Lease, error) {
	return database.Rows(ctx, q, (*Lease).fields, `SELECT `+leaseColumns+` FROM leases WHERE `+condition, args...)
}

// Attempts returns the leases that meet a condition, with their results, the oldest first.
func Attempts(ctx context.Context, q database.Querier, condition string, args ...any) ([]Lease, error) {
	return database.Rows(ctx, q, func(l *Lease) []any { return append(l.fields(), database.JSON(&l.Result)) },
		`SELECT `+leaseColumns+`, result FROM leases WHERE `+condition+` ORDER BY id`, args...)
}

// Attempts returns the job's.
func (j Job) Attempts(ctx context.Context, q database.Querier) ([]Lease, error) {
	return Attempts(ctx, q, `job_id = $1`, j.OriginID)
}

// Attempts returns those of each of the attempt's jobs, by OriginID.
func (r Run) Attempts(ctx context.Context, q database.Querier) (map[int64][]Lease, error) {
	all, err := Attempts(ctx, q, `job_id IN (SELECT origin_id FROM jobs WHERE run_id = $1 AND run_attempt = $2)`, r.ID, r.Attempt)
	byJob := map[int64][]Lease{}
	for _, l := range all {
		byJob[l.JobID] = append(byJob[l.JobID], l)
	}
	return byJob, err
}
