package triggers

import (
	"baton/internal/storage/database"
	"context"
	"fmt"
	"time"
)

// isUnhandled selects a delivery by its id, unless it has been finished, set aside or dropped.
const isUnhandled = ` WHERE id = $1 AND due_at IS NOT NULL`

// begin records that a try begins, and reports false if the delivery needs none any more.
// The moment is never before the server's start, even if the clock has been set back.
func (d Delivery) begin(ctx context.Context, db database.DB, serverStarted database.Time) (bool, error) {
	moment := max(time.Now().UnixMilli(), serverStarted.UnixMilli())
	return db.Change(ctx, `UPDATE deliveries SET begun_at = $2`+isUnhandled, d.ID, moment)
}

// interrupt records that a try was stopped, which is not the delivery's fault.
func (d Delivery) interrupt(ctx context.Context, db database.DB) error {
	_, err := db.Change(ctx, `UPDATE deliveries SET begun_at = NULL`+isUnhandled, d.ID)
	return err
}

// countCrash records that the last try never ended. It reports false if another server has done so first.
func (d Delivery) countCrash(tx *database.Tx) bool {
	const count = `UPDATE deliveries SET crashes = crashes + 1, begun_at = NULL, outcome = $3`
	return tx.Change(count+isUnhandled+` AND begun_at = $2`, d.ID, d.begun, waitingPrefix+"the server died during its last try")
}

// finish records what became of the delivery. It is the guard of whatever a delivery starts:
// it reports false if the delivery has been finished before.
func (d Delivery) finish(tx *database.Tx, outcome string) bool {
	if d.source == fromForge {
		const record = `UPDATE deliveries SET due_at = NULL, begun_at = NULL, payload = 'null', outcome = $2`
		return tx.Change(record+isUnhandled, d.ID, outcome)
	}
	finished := tx.Change(`DELETE FROM deliveries`+isUnhandled, d.ID)
	if finished && d.takesInEarlier() {
		const earlier = `repository_id = $1 AND subject = $2 AND id < $3 AND due_at IS NOT NULL`
		tx.Exec(`DELETE FROM deliveries WHERE `+earlier, d.repositoryID, d.subject, d.ID)
	}
	return finished
}

// postpone records why the delivery could not be handled, and when to try again.
func (d Delivery) postpone(tx *database.Tx, reason string, until time.Time) {
	tx.Exec(`UPDATE deliveries SET tries = tries + 1, crashes = 0, begun_at = NULL, outcome = $2, due_at = $3`+isUnhandled,
		d.ID, waitingPrefix+reason, database.At(until))
}

// setAside keeps the delivery from being tried again. It reports false if the delivery has been finished before.
func (d Delivery) setAside(tx *database.Tx, reason string) bool {
	return tx.Change(`UPDATE deliveries SET due_at = NULL, begun_at = NULL, state = $2, outcome = $3`+isUnhandled,
		d.ID, SetAside, string(SetAside)+": "+reason)
}

// firstFailed returns the oldest of the queue's deliveries that wait after a failure. It reports false if none does.
func (in queue) firstFailed(ctx context.Context, q database.Querier) (Delivery, bool, error) {
	failed, err := database.Rows(ctx, q, (*Delivery).fields, `
		SELECT `+deliveryColumns+` FROM deliveries
		WHERE repository_id = $1 AND source = $2 AND `+awaitsRetry+` ORDER BY id LIMIT 1`, in.repositoryID, in.source)
	if err != nil {
		return Delivery{}, false, fmt.Errorf("look for failed deliveries of repository %d: %w", in.repositoryID, err)
	}
	if len(failed) == 0 {
		return Delivery{}, false, nil
	}
	return failed[0], true, nil
}

// endPauses makes the queue's deliveries that wait after a failure due now.
func (in queue) endPauses(ctx context.Context, db database.DB) error {
	// Mostly there is none, and finding that out takes no write.
	if _, found, err := in.firstFailed(ctx, db); err != nil || !found {
		return err
	}
	const change = `UPDATE deliveries SET due_at = $3 WHERE repository_id = $1 AND source = $2 AND ` + awaitsRetry
	_, err := db.Change(ctx, change, in.repositoryID, in.source, database.At(time.Now()))
	return err
}
