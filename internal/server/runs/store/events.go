package store

import (
	"baton/internal/storage/database"
	"context"
)

// RunEvent is a change of a run that the workflows which listen for workflow_run have not been told of yet.
type RunEvent struct {
	ID int64
	// Action is "requested", "in_progress" or "completed".
	Action string
	// Run is the run as it stood at the time.
	Run Run
}

// RunEvents returns all of the events, the oldest first.
func RunEvents(ctx context.Context, q database.Querier) ([]RunEvent, error) {
	fields := func(e *RunEvent) []any { return []any{&e.ID, &e.Action, database.JSON(&e.Run)} }
	return database.Rows(ctx, q, fields, `SELECT id, action, run FROM run_events ORDER BY id`)
}

// Take removes the event. It reports false if another server has taken it first.
func (e RunEvent) Take(tx *database.Tx) bool {
	// The id alone is not enough, since a later event can get it again.
	return tx.Change(`DELETE FROM run_events WHERE id = $1 AND run_id = $2 AND action = $3`, e.ID, e.Run.ID, e.Action)
}
