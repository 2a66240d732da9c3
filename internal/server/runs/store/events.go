package store

import (
	"baton/internal/storage/database"
	"context"
)

// RunEvent is a change of a run that the workflows which listen for workflow_run have not been told of yet.
// Its row also has the run as it stood at the time.
type RunEvent struct {
	ID, RepositoryID int64
}

// RunEvents returns the oldest events, up to a limit.
func RunEvents(ctx context.Context, q database.Querier, limit int) ([]RunEvent, error) {
	fields := func(e *RunEvent) []any { return []any{&e.ID, &e.RepositoryID} }
	const query = `SELECT e.id, r.repository_id FROM run_events e JOIN runs r ON r.id = e.run_id ORDER BY e.id LIMIT $1`
	return database.Rows(ctx, q, fields, query, limit)
}

// Remove deletes the event. It must have been read in the same transaction, since a later event can get its id again.
func (e RunEvent) Remove(tx *database.Tx) { tx.Exec(`DELETE FROM run_events WHERE id = $1`, e.ID) }
