package store

import (
	"baton/internal/storage/database"
	"context"
	"time"
)

// RunsEndedBefore returns the ids of the runs whose latest attempt ended before a moment.
func RunsEndedBefore(ctx context.Context, q database.Querier, moment time.Time) ([]int64, error) {
	const query = `SELECT id FROM runs WHERE status = 'completed' AND updated_at < $1`
	return database.Column[int64](ctx, q, query, database.At(moment))
}

// RunsOfRepository returns the ids of all of a repository's runs.
func RunsOfRepository(ctx context.Context, q database.Querier, repositoryID int64) ([]int64, error) {
	return database.Column[int64](ctx, q, `SELECT id FROM runs WHERE repository_id = $1`, repositoryID)
}

// AnyUnfinishedRun returns the id of one of a repository's runs that has not ended, or 0.
func AnyUnfinishedRun(ctx context.Context, q database.Querier, repositoryID int64) (int64, error) {
	return database.Value[int64](ctx, q, `SELECT id FROM runs WHERE repository_id = $1 AND status <> 'completed'`, repositoryID)
}

// DeleteEndedRun removes a run with all the rows that belong to it, if its latest attempt ended before a moment.
// It reports false if the run is going on, has ended since, or is gone.
func DeleteEndedRun(ctx context.Context, db database.DB, id int64, before time.Time) (bool, error) {
	return db.Change(ctx, `DELETE FROM runs WHERE id = $1 AND status = 'completed' AND updated_at < $2`, id, database.At(before))
}

// DeleteUnusedBundles removes the texts of the workflows that no run uses any more.
func DeleteUnusedBundles(tx *database.Tx) {
	tx.Exec(`DELETE FROM bundles WHERE NOT EXISTS (SELECT 1 FROM plans WHERE plans.bundle = bundles.digest)`)
}

// How long a runner that is offline stays listed, as on GitHub.
const (
	keepAbsentRunner          = 14 * 24 * time.Hour
	keepAbsentEphemeralRunner = 24 * time.Hour
)

// DeleteAbsentRunners removes the runners that have not been seen for a long time.
func DeleteAbsentRunners(tx *database.Tx, now time.Time) {
	tx.Exec(`DELETE FROM runners WHERE seen_at < $1 OR ephemeral AND seen_at < $2`,
		database.At(now.Add(-keepAbsentRunner)), database.At(now.Add(-keepAbsentEphemeralRunner)))
}

// FenceOffRunners prepares a restored backup for runners, which have moved on since it was made.
// No session of theirs may go on, and the id of a lease that they got later may not be given out again.
func FenceOffRunners(tx *database.Tx) {
	const leap = 1_000_000_000
	tx.Exec(`UPDATE runners SET session = session + $1, online_until = NULL`, leap)
	tx.SkipIDs("leases", leap)
}
