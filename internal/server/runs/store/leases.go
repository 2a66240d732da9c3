package store

import (
	"baton/internal/base/usererr"
	"baton/internal/engine/matching"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"baton/internal/server/runs/logstore"
	"baton/internal/storage/database"
	"context"
	"fmt"
)

// Lease is a runner's hold on one try of a job. Its id is the epoch that each of the runner's writes carries.
// The row stays when the try ends, as its record. An index allows a job only one lease that has not ended.
type Lease struct {
	ID           int64
	JobID        int64
	RunID        int64
	RepositoryID int64
	RunnerID     int64
	RunnerName   string
	Session      int64
	Share        matching.Share
	// StopReason is set once the job should wind down, and StopAtOnce if it should be killed.
	StopReason string
	StopAtOnce bool
	Started    database.Time
	Expires    database.Time
	Ended      database.Time
	LogSize    int64
	Readings   report.Readings
	// Result is the try so far, without its summaries. It is large, so only the queries that say so read it.
	Result result.Job
}

// Log names the log of the lease's try.
func (l Lease) Log() logstore.Log { return logstore.Log{Run: l.RunID, Lease: l.ID} }

const leaseColumns = `id, job_id, run_id, repository_id, runner_id, runner_name, session, share,
	stop_reason, stop_at_once, started_at, expires_at, ended_at, log_size, readings`

func (l *Lease) fields() []any {
	return []any{
		&l.ID, &l.JobID, &l.RunID, &l.RepositoryID, &l.RunnerID, &l.RunnerName, &l.Session, database.JSON(&l.Share),
		&l.StopReason, &l.StopAtOnce, &l.Started, &l.Expires, &l.Ended, &l.LogSize, database.JSON(&l.Readings),
	}
}

func selectLeases(ctx context.Context, q database.Querier, condition string, args ...any) ([]Lease, error) {
	found, err := database.Rows(ctx, q, (*Lease).fields, `SELECT `+leaseColumns+` FROM leases WHERE `+condition, args...)
	if err != nil {
		return nil, fmt.Errorf("read leases: %w", err)
	}
	return found, nil
}

func selectLeasesWithResults(ctx context.Context, q database.Querier, condition string, args ...any) ([]Lease, error) {
	fields := func(l *Lease) []any { return append(l.fields(), database.JSON(&l.Result)) }
	query := `SELECT ` + leaseColumns + `, result FROM leases WHERE ` + condition + ` ORDER BY id`
	found, err := database.Rows(ctx, q, fields, query, args...)
	if err != nil {
		return nil, fmt.Errorf("read leases with their results: %w", err)
	}
	return found, nil
}

// Leases returns every lease that the job has had, with its result, oldest first.
func (j Job) Leases(ctx context.Context, q database.Querier) ([]Lease, error) {
	return selectLeasesWithResults(ctx, q, `job_id = $1`, j.OriginID)
}

// CountTries counts the leases that the job has had.
func (j Job) CountTries(ctx context.Context, q database.Querier) (int, error) {
	return database.Value[int](ctx, q, `SELECT COUNT(*) FROM leases WHERE job_id = $1`, j.OriginID)
}

// Leases returns the leases of each of the attempt's jobs, with their results, by the job's OriginID.
func (r Run) Leases(ctx context.Context, q database.Querier) (map[int64][]Lease, error) {
	const ofItsJobs = `job_id IN (SELECT origin_id FROM jobs WHERE run_id = $1 AND run_attempt = $2)`
	all, err := selectLeasesWithResults(ctx, q, ofItsJobs, r.ID, r.Attempt)
	if err != nil {
		return nil, err
	}
	byJob := map[int64][]Lease{}
	for _, l := range all {
		byJob[l.JobID] = append(byJob[l.JobID], l)
	}
	return byJob, nil
}

// LiveLeases returns the leases that the runner holds.
func (r Runner) LiveLeases(ctx context.Context, q database.Querier) ([]Lease, error) {
	return selectLeases(ctx, q, `runner_id = $1 AND ended_at IS NULL`, r.ID)
}

// LeaseOfRunner returns a lease, live or not, if it belongs to the runner whose key has a digest.
func LeaseOfRunner(ctx context.Context, q database.Querier, keyDigest string, id int64) (Lease, error) {
	found, err := selectLeases(ctx, q, `id = $1 AND runner_id IN (SELECT id FROM runners WHERE key_digest = $2)`, id, keyDigest)
	return database.First(found, err, usererr.Forbidden.Errorf("lease %d is not this runner's", id))
}

// Insert gives a new lease its id, and adds it.
func (l *Lease) Insert(tx *database.Tx) {
	l.ID = tx.Next("leases")
	tx.Exec(`
		INSERT INTO leases (id, job_id, run_id, repository_id, runner_id, runner_name, session, share,
			started_at, expires_at, readings)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)`,
		l.ID, l.JobID, l.RunID, l.RepositoryID, l.RunnerID, l.RunnerName, l.Session, database.JSON(l.Share),
		l.Started, l.Expires, database.JSON(l.Readings))
}

// RenewLeases lets the runner's leases last for as long as it counts as online, and gives them its readings.
func (r Runner) RenewLeases(tx *database.Tx) {
	tx.Exec(`UPDATE leases SET expires_at = $2, readings = $3 WHERE runner_id = $1 AND ended_at IS NULL`,
		r.ID, r.OnlineUntil, database.JSON(r.Readings))
}

// StopLease asks the job's live lease to wind down, or to end at once. It returns the id of its runner, or 0.
func (j Job) StopLease(ctx context.Context, tx *database.Tx, reason string, atOnce bool) (int64, error) {
	return database.Value[int64](ctx, tx,
		`UPDATE leases SET stop_reason = $2, stop_at_once = $3 WHERE job_id = $1 AND ended_at IS NULL RETURNING runner_id`,
		j.ID, reason, atOnce)
}

// AppendLog adds whole lines to the log of a live lease, if that has exactly offset bytes. Otherwise it does nothing.
func (l *Lease) AppendLog(tx *database.Tx, offset int64, lines []byte) {
	if len(lines) == 0 {
		return
	}
	end := offset + int64(len(lines))
	if tx.Change(`UPDATE leases SET log_size = $3 WHERE id = $1 AND log_size = $2 AND ended_at IS NULL`, l.ID, offset, end) {
		logstore.Append(tx, l.Log(), offset, lines)
		noteChange(tx, l.RunID, l.JobID)
		l.LogSize = end
	}
}

// SaveProgress stores the steps that the try has got through so far.
func (l Lease) SaveProgress(tx *database.Tx, progress result.Job) {
	tx.Exec(`UPDATE leases SET result = $2 WHERE id = $1`, l.ID, database.JSON(splitOffSummaries(tx, l.ID, progress)))
	noteChange(tx, l.RunID, l.JobID)
}

// End closes the lease. What history needs of the result is kept in columns of its own, since the result is large.
func (l Lease) End(tx *database.Tx, at database.Time, outcome result.Job) {
	var fault result.Fault
	if outcome.Fault != nil {
		fault = *outcome.Fault
	}
	tests := []string{}
	for _, test := range fault.Tests {
		tests = append(tests, test.Name)
	}
	outcome = splitOffSummaries(tx, l.ID, outcome)
	tx.Exec(`UPDATE leases SET ended_at = $2, result = $3, cause = $4, inferred = $5, failed_tests = $6 WHERE id = $1`,
		l.ID, at, database.JSON(outcome), fault.Cause, fault.Signature != "", database.JSON(tests))
	logstore.End(tx, l.Log(), l.LogSize)
	noteChange(tx, l.RunID, l.JobID)
}
