// Package checks brings forges up to date with a server's jobs. The scheduler only marks a check as behind, in the Outbox.
// The Publisher later sends the job as it stands then. So changes coalesce, and no job waits for a forge.
package checks

import (
	"baton/internal/base/notify"
	"baton/internal/server/repos"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"context"
	"fmt"
	"time"
)

// approvalJob is the job id under which the check of a run's approval is stored.
const approvalJob = 0

// Outbox records which checks a forge is behind on. It is safe for concurrent use.
type Outbox struct {
	// due wakes the Publisher.
	due notify.Signal
}

// NewOutbox returns an outbox.
func NewOutbox() *Outbox { return &Outbox{due: notify.NewSignal()} }

// Due returns the signal that is raised when a check has been marked.
func (o *Outbox) Due() notify.Signal { return o.due }

// hasChecks is true only of the runs that are about a commit. A nightly run would pile its checks on the default branch.
func hasChecks(run store.Run) bool {
	if run.ForgeID == 0 {
		return false
	}
	return run.Pull != nil || run.Event == "push" || run.Event == "merge_group" || run.Event == "workflow_dispatch"
}

// MarkJob records that the forge is behind on one of a run's jobs.
func (o *Outbox) MarkJob(tx *database.Tx, run store.Run, jobID int64) {
	if !hasChecks(run) {
		return
	}
	if run.Attempt > 1 { // The check of the same leg in an earlier attempt must not arrive after this one.
		tx.Exec(`
			UPDATE checks SET due_at = NULL WHERE run_id = $1 AND job_id IN (
				SELECT id FROM jobs WHERE run_id = $1 AND leg = (SELECT leg FROM jobs WHERE id = $2)
				AND run_attempt IN (SELECT attempt FROM earlier_attempts WHERE run_id = $1) AND id < $2)`, run.ID, jobID)
	}
	// All the checks that one transaction marks are due at the same moment, so that their ids alone decide their order.
	tx.Exec(`
		INSERT INTO checks (run_id, job_id, forge_id, due_at, repository_id) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (run_id, job_id) DO UPDATE SET version = checks.version + 1, due_at = COALESCE(checks.due_at, $4)`,
		run.ID, jobID, run.ForgeID, tx.Now(), run.RepositoryID)
	tx.Afterwards(o.due.Raise)
}

// MarkApproval records that the forge is behind on the approval of a fork's run.
func (o *Outbox) MarkApproval(tx *database.Tx, run store.Run) { o.MarkJob(tx, run, approvalJob) }

// Retire marks the checks of earlier attempts that no job of a run's last attempt has replaced. They would otherwise stay red.
func (o *Outbox) Retire(tx *database.Tx, run store.Run) {
	if run.ForgeID == 0 || run.Attempt <= 1 {
		return
	}
	marked := tx.Change(`
		UPDATE checks SET version = version + 1, due_at = $3 WHERE run_id = $1 AND job_id IN (
			SELECT MAX(id) FROM jobs WHERE run_id = $1 AND id IN (SELECT job_id FROM checks WHERE run_id = $1)
			AND leg NOT IN (SELECT leg FROM jobs WHERE run_id = $1 AND run_attempt = $2) GROUP BY leg)`,
		run.ID, run.Attempt, tx.Now())
	if marked {
		tx.Afterwards(o.due.Raise)
	}
}

// RetryNow makes due all of a forge's checks that wait after a failure.
func (o *Outbox) RetryNow(tx *database.Tx, forgeID int64) {
	tx.Exec(`UPDATE checks SET due_at = $2 WHERE forge_id = $1 AND due_at > $2`, forgeID, tx.Now())
}

// DropForge forgets all of a forge's checks.
func (o *Outbox) DropForge(tx *database.Tx, forgeID int64) {
	tx.Exec(`DELETE FROM checks WHERE forge_id = $1`, forgeID)
}

// DropForOtherForges forgets a repository's checks at any forge but the one that it is connected to now.
func (o *Outbox) DropForOtherForges(tx *database.Tx, r repos.Repository) {
	const query = `DELETE FROM checks WHERE forge_id <> $2 AND run_id IN (SELECT id FROM runs WHERE repository_id = $1)`
	tx.Exec(query, r.ID, r.ForgeID)
}

// entry is a row of the table of checks.
type entry struct {
	repositoryID, runID, jobID int64
	// remoteID is the forge's own id of the check, or 0.
	remoteID int64
	// version counts the changes, and failures counts the sendings that have begun since the last that succeeded.
	version, failures int
	// name is empty until the check is first sent.
	name string
}

// nextDue returns the check to send next, of the first repository after some id that has one due.
// It returns none unless it is time for a write to the forge.
// Of two that were marked together, the later job comes first. It follows from the other's end, and in the
// opposite order the commit would look green in between.
func nextDue(ctx context.Context, q database.Querier, forgeID, afterRepository int64, now time.Time) (entry, bool, error) {
	fields := func(e *entry) []any {
		return []any{&e.repositoryID, &e.runID, &e.jobID, &e.remoteID, &e.version, &e.failures, &e.name}
	}
	due, err := database.Rows(ctx, q, fields, `
		SELECT repository_id, run_id, job_id, remote_id, version, tries, name FROM checks
		WHERE forge_id = $1 AND repository_id > $3 AND due_at <= $2 AND (SELECT next_write_at FROM forges WHERE id = $1) <= $2
		ORDER BY repository_id, due_at, job_id DESC LIMIT 1`, forgeID, database.At(now), afterRepository)
	if err != nil {
		return entry{}, false, fmt.Errorf("read the checks that are due: %w", err)
	}
	if len(due) == 0 {
		return entry{}, false, nil
	}
	return due[0], true, nil
}

// claim keeps the other servers from sending the check until a moment.
func (e entry) claim(tx *database.Tx, until time.Time) {
	tx.Exec(`UPDATE checks SET tries = tries + 1, due_at = $3 WHERE run_id = $1 AND job_id = $2`,
		e.runID, e.jobID, database.At(until))
}

// release stores how a sending went. With the zero time for again, the check is due only if it has changed meanwhile.
func (e entry) release(tx *database.Tx, again database.Time) {
	tx.Exec(`UPDATE checks SET remote_id = $3, tries = $4, due_at = $5 WHERE run_id = $1 AND job_id = $2`,
		e.runID, e.jobID, e.remoteID, e.failures, again)
	tx.Exec(`UPDATE checks SET due_at = $4 WHERE run_id = $1 AND job_id = $2 AND version <> $3 AND due_at IS NULL`,
		e.runID, e.jobID, e.version, tx.Now())
}

// takeName gives the check the first of some names that no other job has on the run's commit, or else the last of them.
func (e entry) takeName(ctx context.Context, tx *database.Tx, run store.Run, names []string) (string, error) {
	var name string
	for _, name = range names {
		// The index has only the start of a name, since PostgreSQL limits the size of its entries.
		taken, err := database.Value[bool](ctx, tx, `
			SELECT TRUE FROM runs JOIN checks ON checks.run_id = runs.id LEFT JOIN jobs ON jobs.id = checks.job_id
			WHERE commit_id = $1 AND runs.repository_id = $2
			AND substr(checks.name, 1, 200) = substr($3, 1, 200) AND checks.name = $3
			AND (workflow_id <> $4 OR event <> $5 OR COALESCE(leg, '') <> COALESCE((SELECT leg FROM jobs WHERE id = $6), ''))
			LIMIT 1`, run.HeadSHA(), run.RepositoryID, name, run.WorkflowID, run.Event, e.jobID)
		if err != nil {
			return "", fmt.Errorf("look for another check called '%s': %w", name, err)
		}
		if !taken {
			break
		}
	}
	tx.Exec(`UPDATE checks SET name = $3 WHERE run_id = $1 AND job_id = $2`, e.runID, e.jobID, name)
	return name, nil
}
