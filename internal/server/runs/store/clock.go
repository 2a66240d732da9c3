package store

import (
	"baton/internal/storage/database"
	"time"
)

// Waits are the longest times for which a server waits for each kind of thing.
type Waits struct {
	Lease, Quarantine, Retry, Queue, Review time.Duration
}

// clockSlack is by how much a stored time may lie too far ahead, as it does when servers differ in their clocks or flags.
const clockSlack = 10 * time.Minute

// PullBackDeadlines mends the times that were stored while the clock was ahead. Each such wait starts again now.
func PullBackDeadlines(tx *database.Tx, waits Waits) {
	pullBack := func(wait time.Duration, statement string) {
		latest := tx.Now().Add(wait)
		tx.Exec(statement, database.At(latest), database.At(latest.Add(clockSlack)))
	}
	pullBack(waits.Lease, `UPDATE leases SET expires_at = $1 WHERE expires_at > $2 AND ended_at IS NULL`)
	pullBack(waits.Lease, `UPDATE runners SET online_until = $1 WHERE online_until > $2`)
	pullBack(waits.Quarantine, `UPDATE runners SET quarantined_until = $1 WHERE quarantined_until > $2`)
	pullBack(waits.Retry, `UPDATE jobs SET deadline = $1 WHERE deadline > $2 AND status = 'delayed'`)
	pullBack(waits.Review, `UPDATE jobs SET deadline = $1 WHERE deadline > $2 AND status = 'waiting'`)
	pullBack(waits.Queue, `UPDATE group_members SET deadline = $1 WHERE deadline > $2`)
	// A queued job has a timeout of its own, which it keeps.
	pullBack(0, `UPDATE jobs SET deadline = $1 + (deadline - queued_at), queued_at = $1
		WHERE deadline > $2 AND queued_at > $2 AND status = 'queued'`)
}
