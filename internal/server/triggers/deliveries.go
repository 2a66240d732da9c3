package triggers

import (
	"baton/internal/forge"
	"baton/internal/server/repos"
	"baton/internal/source/git"
	"baton/internal/storage/database"
	"baton/internal/workflow/expr"
	"cmp"
	"context"
	"fmt"
	"time"
)

// keepDeliveries is how long a webhook's replay is known for one.
const keepDeliveries = 400 * 24 * time.Hour

// Delivery is a webhook as the inbox has it. Its JSON is stable.
type Delivery struct {
	ID    int64  `json:"id"`
	GUID  string `json:"guid"`
	Event string `json:"event"`
	// StandIn marks what polling found. It counts only if no webhook tells of the same thing.
	StandIn bool `json:"found_by_polling"`
	// Outcome is what became of the delivery or, while Due is set, why it waits.
	Outcome  string        `json:"outcome"`
	Received database.Time `json:"received_at"`
	Due      database.Time `json:"due_at,omitzero"`

	repositoryID int64
	// digest is that of the webhook's body. subject is what subjectOf returns.
	digest, subject string
	payload         *expr.Object
	// failures counts the times that it could not be handled.
	failures int
}

// at returns a part of the payload.
func (d Delivery) at(path ...string) expr.Value { return d.payload.Value().At(path...) }

// text returns a part of the payload as text, which is "" if the payload lacks it.
func (d Delivery) text(path ...string) string { return d.at(path...).String() }

// subjectOf says what a delivery tells of, or returns "". A webhook and its stand-in have the same subject.
// So do the requests for a re-run that may share one attempt.
func subjectOf(d Delivery) string {
	action := d.text("action")
	switch {
	case d.Event == "push":
		return fmt.Sprint("push ", d.at("ref"), " ", cmp.Or(d.text("head_commit", "id"), d.text("after")))
	case d.Event == "delete": // Gitea sends no push for a deletion.
		return fmt.Sprint("push ", refOf(d), " ", git.NoCommit)
	case d.Event == "pull_request" && (action == "opened" || action == "synchronize" || action == "reopened"):
		return fmt.Sprint("pull ", d.at("pull_request", "number"), " ", d.at("pull_request", "head", "sha"))
	case d.Event == forge.RerunEvent && d.at("check_run").Truthy():
		runID, _ := checkOf(d)
		return fmt.Sprint("rerun ", runID, " ", d.at("sender", "login"))
	}
	return ""
}

const deliveryColumns = `id, guid, event, stand_in, outcome, received_at, due_at, repository_id, subject, tries`

func (d *Delivery) fields() []any {
	return []any{&d.ID, &d.GUID, &d.Event, &d.StandIn, &d.Outcome, &d.Received, &d.Due, &d.repositoryID, &d.subject, &d.failures}
}

// Deliveries returns a page of a repository's deliveries, the newest first, and counts them all.
// It leaves out the stand-ins that have had no effect.
func (s *Service) Deliveries(ctx context.Context, r repos.Repository, page database.Page) ([]Delivery, int, error) {
	const shown = ` FROM deliveries WHERE repository_id = $1 AND (NOT stand_in OR outcome <> '')`
	total, err := database.Value[int](ctx, s.db, `SELECT COUNT(*)`+shown, r.ID)
	if err != nil {
		return nil, 0, fmt.Errorf("count the deliveries of %s: %w", r.Name, err)
	}
	query := `SELECT ` + deliveryColumns + shown + ` ORDER BY id DESC` + page.Clause()
	found, err := database.Rows(ctx, s.db, (*Delivery).fields, query, r.ID)
	if err != nil {
		return nil, 0, fmt.Errorf("read the deliveries of %s: %w", r.Name, err)
	}
	return found, total, nil
}

// Sweep removes the deliveries that are too old to keep.
func (s *Service) Sweep(ctx context.Context, now time.Time) error {
	_, err := s.db.Change(ctx, `DELETE FROM deliveries WHERE received_at < $1`, database.At(now.Add(-keepDeliveries)))
	return err
}

func deliveriesWithPayload(ctx context.Context, q database.Querier, condition string, args ...any) ([]Delivery, error) {
	fields := func(d *Delivery) []any { return append(d.fields(), database.JSON(&d.payload)) }
	found, err := database.Rows(ctx, q, fields, `SELECT `+deliveryColumns+`, payload FROM deliveries WHERE `+condition, args...)
	if err != nil {
		return nil, fmt.Errorf("read deliveries: %w", err)
	}
	return found, nil
}

// repositoriesWithDueDeliveries returns the ids of the repositories that have a delivery to handle now.
func repositoriesWithDueDeliveries(ctx context.Context, q database.Querier) ([]int64, error) {
	const query = `SELECT DISTINCT repository_id FROM deliveries WHERE due_at <= $1`
	return database.Column[int64](ctx, q, query, database.At(time.Now()))
}

// nextDelivery returns the oldest of a repository's deliveries that are due. It reports false if none is.
func nextDelivery(ctx context.Context, q database.Querier, repositoryID int64) (Delivery, bool, error) {
	now := database.At(time.Now())
	due, err := deliveriesWithPayload(ctx, q, `due_at <= $2 AND repository_id = $1 ORDER BY id LIMIT 1`, repositoryID, now)
	if err != nil || len(due) == 0 {
		return Delivery{}, false, err
	}
	return due[0], true, nil
}

// unhandledAlike returns the deliveries with the same subject that have not been handled, this one among them.
func (d Delivery) unhandledAlike(ctx context.Context, q database.Querier) ([]Delivery, error) {
	return deliveriesWithPayload(ctx, q, `repository_id = $1 AND subject = $2 AND due_at IS NOT NULL`, d.repositoryID, d.subject)
}

func hasDeliveryWithGUID(ctx context.Context, q database.Querier, guid string) (bool, error) {
	return database.Value[bool](ctx, q, `SELECT TRUE FROM deliveries WHERE guid = $1`, guid)
}

func hasDeliveryWithDigest(ctx context.Context, q database.Querier, digest string) (bool, error) {
	if digest == "" {
		return false, nil
	}
	return database.Value[bool](ctx, q, `SELECT TRUE FROM deliveries WHERE digest = $1 LIMIT 1`, digest)
}

// isToldOf reports whether any delivery has this one's subject.
func (d Delivery) isToldOf(ctx context.Context, q database.Querier) (bool, error) {
	const query = `SELECT EXISTS (SELECT 1 FROM deliveries WHERE repository_id = $1 AND subject = $2)`
	return database.Value[bool](ctx, q, query, d.repositoryID, d.subject)
}

// isPullKnown reports whether any delivery tells of some head of a pull request.
func isPullKnown(ctx context.Context, q database.Querier, repositoryID int64, number expr.Value) (bool, error) {
	const query = `SELECT EXISTS (SELECT 1 FROM deliveries WHERE repository_id = $1 AND subject LIKE $2)`
	return database.Value[bool](ctx, q, query, repositoryID, fmt.Sprint("pull ", number, " %"))
}

func (d Delivery) insert(tx *database.Tx) {
	tx.Exec(`
		INSERT INTO deliveries (id, repository_id, guid, digest, event, subject, stand_in, payload, received_at, due_at)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)`,
		tx.Next("deliveries"), d.repositoryID, d.GUID, d.digest, d.Event, d.subject, d.StandIn,
		database.JSON(d.payload), database.At(time.Now()), d.Due)
}

// finish records what became of the delivery. It is the guard of whatever a delivery starts:
// it reports false if the delivery has been finished before.
func (d Delivery) finish(tx *database.Tx, outcome string) bool {
	const query = `UPDATE deliveries SET due_at = NULL, payload = 'null', outcome = $2 WHERE id = $1 AND due_at IS NOT NULL`
	return tx.Change(query, d.ID, outcome)
}

// postpone records why the delivery could not be handled, and when to try again.
func (d Delivery) postpone(tx *database.Tx, reason string, until time.Time) {
	tx.Exec(`UPDATE deliveries SET tries = tries + 1, outcome = $2, due_at = $3 WHERE id = $1 AND due_at IS NOT NULL`,
		d.ID, "waiting: "+reason, database.At(until))
}

// yieldToTwin makes sure that only one of a webhook and its stand-in starts the runs. It reports true if that is the other one.
// A stand-in that yields is deleted, and a webhook that yields says so in its outcome.
func (d Delivery) yieldToTwin(tx *database.Tx) bool {
	if d.subject == "" {
		return false
	}
	if d.StandIn {
		return tx.Change(`
			DELETE FROM deliveries WHERE id = $1 AND EXISTS (
				SELECT 1 FROM deliveries twin WHERE twin.repository_id = $2 AND twin.subject = $3 AND NOT twin.stand_in)`,
			d.ID, d.repositoryID, d.subject)
	}
	if d.text("action") == "reopened" { // Polling cannot see a reopening.
		return false
	}

	// The stand-in loses its subject here. It answers for one webhook only, since a branch can come back to a commit.
	answered := tx.Change(`
		UPDATE deliveries SET subject = ''
		WHERE repository_id = $1 AND subject = $2 AND stand_in AND due_at IS NULL AND outcome <> ''`, d.repositoryID, d.subject)
	if answered {
		tx.Exec(`UPDATE deliveries SET outcome = 'polling found it first' WHERE id = $1`, d.ID)
	}
	return answered
}

// supersedeEarlier is for a new stand-in. It keeps what told of the ref's earlier visit to the same commit from answering for it.
// A recent webhook still answers, since it may only have been ahead of git.
func (d Delivery) supersedeEarlier(tx *database.Tx) {
	tx.Exec(`
		UPDATE deliveries SET subject = ''
		WHERE repository_id = $1 AND subject = $2 AND due_at IS NULL AND (stand_in OR event <> $3 AND received_at < $4)`,
		d.repositoryID, d.subject, ownEvent, database.At(time.Now().Add(-overlap)))
}
