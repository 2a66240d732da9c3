package store

import (
	"baton/internal/engine/result"
	"baton/internal/storage/database"
	"context"
	"fmt"
)

// The queries in this file are for ending a run that cannot be read. So none of them depends on its plan or on its jobs' JSON.

// LiveTry is a live lease with the leg of its job.
type LiveTry struct {
	Lease Lease
	Leg   string
}

// LiveTries returns the run's live leases, without their results.
func (r Run) LiveTries(ctx context.Context, q database.Querier) ([]LiveTry, error) {
	fields := func(t *LiveTry) []any { return append(t.Lease.fields(), &t.Leg) }
	found, err := database.Rows(ctx, q, fields, `
		SELECT `+leaseColumns+`, (SELECT leg FROM jobs WHERE jobs.id = job_id)
		FROM leases WHERE run_id = $1 AND ended_at IS NULL`, r.ID)
	if err != nil {
		return nil, fmt.Errorf("read the live leases of run %d: %w", r.ID, err)
	}
	return found, nil
}

// ResultSoFar returns the steps that a live lease has reported. If they cannot be decoded, there are none.
func (l Lease) ResultSoFar(ctx context.Context, q database.Querier) (result.Job, error) {
	found, err := selectLeasesWithResults(ctx, q, `id = $1`, l.ID)
	if database.IsOutage(err) {
		return result.Job{}, err
	}
	if len(found) == 0 {
		return result.Job{}, nil
	}
	return found[0].Result, nil
}

// LeaveGroups takes all of a run's legs out of their concurrency groups. It returns the names of the groups that they held.
func (r Run) LeaveGroups(ctx context.Context, tx *database.Tx) ([]string, error) {
	const selectHeld = `SELECT name_key FROM group_members WHERE run_id = $1 AND deadline IS NULL`
	held, err := database.Column[string](ctx, tx, selectHeld, r.ID)
	if err != nil {
		return nil, fmt.Errorf("find the concurrency groups of run %d: %w", r.ID, err)
	}
	tx.Exec(`DELETE FROM group_members WHERE run_id = $1`, r.ID)
	return held, nil
}
