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

// source is where a delivery comes from. Only those from a forge are kept once they have been handled.
type source string

const (
	// fromForge is for webhooks and their stand-ins.
	fromForge    source = "forge"
	fromPolling  source = "polling"
	fromSchedule source = "schedule"
	fromRun      source = "run"
)

// State says why a delivery that has not been handled is not tried any more. It is empty for every other delivery.
type State string

// A delivery that is set aside keeps its payload, until an operator retries it or drops it.
const (
	SetAside State = "set aside"
	Dropped  State = "dropped"
)

const (
	isSetAside    = `state = '` + string(SetAside) + `'`
	waitingPrefix = "waiting: "
	noPayload     = "null"
)

// Delivery is an event as the inbox has it. Its JSON is stable.
type Delivery struct {
	ID int64 `json:"id"`
	// GUID is the forge's id of a webhook. Any other delivery has none.
	GUID  string `json:"guid"`
	Event string `json:"event"`
	// StandIn marks what polling found. It counts only if no webhook tells of the same thing.
	StandIn bool `json:"found_by_polling"`
	// Outcome is what became of the delivery or, while Due is set, why it waits.
	Outcome  string        `json:"outcome"`
	State    State         `json:"state,omitempty"`
	Received database.Time `json:"received_at"`
	Due      database.Time `json:"due_at,omitzero"`

	repositoryID int64
	source       source
	// digest is that of the webhook's body. subject is alike for the deliveries that tell of the same thing.
	digest, subject string
	payload         *expr.Object
	// failures counts the tries that have failed, and crashes the latest tries that never ended.
	failures, crashes int
	// begun is when a try began that has not ended.
	begun database.Time
	// memory is set during a try.
	memory *share
}

// newDelivery returns a delivery that is due now.
func newDelivery(repositoryID int64, from source, event string, payload *expr.Object) Delivery {
	return Delivery{Event: event, Due: database.At(time.Now()), repositoryID: repositoryID, source: from, payload: payload}
}

// at returns a part of the payload.
func (d Delivery) at(path ...string) expr.Value { return d.payload.Value().At(path...) }

// text returns a part of the payload as text, which is "" if the payload lacks it.
func (d Delivery) text(path ...string) string { return d.at(path...).String() }

// subjectOf says what a delivery tells of, or returns "". A webhook and its stand-in have the same subject.
// So do the requests for a re-run that may share one attempt.
func subjectOf(d Delivery) string { return repos.FitIndex(wholeSubjectOf(d)) }

func wholeSubjectOf(d Delivery) string {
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

const deliveryColumns = `id, guid, event, stand_in, outcome, received_at, due_at, repository_id, subject, tries,
	state, source, crashes, begun_at`

func (d *Delivery) fields() []any {
	return []any{
		&d.ID, &d.GUID, &d.Event, &d.StandIn, &d.Outcome, &d.Received, &d.Due, &d.repositoryID, &d.subject, &d.failures,
		&d.State, &d.source, &d.crashes, &d.begun,
	}
}

// Sweep removes the deliveries that are too old to keep.
func (s *Service) Sweep(ctx context.Context, now time.Time) error {
	_, err := s.db.Change(ctx, `DELETE FROM deliveries WHERE received_at < $1`, database.At(now.Add(-keepDeliveries)))
	return err
}

// queuesWithDueDeliveries returns the queues that have a delivery to handle now.
func queuesWithDueDeliveries(ctx context.Context, q database.Querier) ([]queue, error) {
	fields := func(due *queue) []any { return []any{&due.repositoryID, &due.source} }
	const query = `SELECT DISTINCT repository_id, source FROM deliveries WHERE due_at <= $1`
	return database.Rows(ctx, q, fields, query, database.At(time.Now()))
}

// nextDelivery returns the oldest of a queue's deliveries that are due, without its payload. It reports false if none is.
func nextDelivery(ctx context.Context, q database.Querier, in queue) (Delivery, bool, error) {
	due, err := database.Rows(ctx, q, (*Delivery).fields, `
		SELECT `+deliveryColumns+` FROM deliveries
		WHERE repository_id = $1 AND source = $2 AND due_at IS NOT NULL AND due_at <= $3 ORDER BY id LIMIT 1`,
		in.repositoryID, in.source, database.At(time.Now()))
	if err != nil {
		return Delivery{}, false, fmt.Errorf("read the next delivery of repository %d: %w", in.repositoryID, err)
	}
	if len(due) == 0 {
		return Delivery{}, false, nil
	}
	return due[0], true, nil
}

func (d Delivery) payloadSize(ctx context.Context, q database.Querier) (int64, error) {
	size, err := database.Value[int64](ctx, q, `SELECT octet_length(payload) FROM deliveries WHERE id = $1`, d.ID)
	if err != nil {
		return 0, fmt.Errorf("measure the payload: %w", err)
	}
	return size, nil
}

// loadPayload reads the delivery's payload. One that an earlier release has stored may be past today's limits.
func (d *Delivery) loadPayload(ctx context.Context, q database.Querier) error {
	text, err := database.Value[[]byte](ctx, q, `SELECT payload FROM deliveries WHERE id = $1`, d.ID)
	if err != nil {
		return fmt.Errorf("read the payload: %w", err)
	}
	if len(text) == 0 || string(text) == noPayload {
		return nil
	}
	d.payload, err = forge.ParsePayload(d.Event, text)
	return err
}

// unhandledAlike returns the deliveries with the same subject that have not been handled, this one among them.
func (d Delivery) unhandledAlike(ctx context.Context, q database.Querier) ([]Delivery, error) {
	fields := func(d *Delivery) []any { return append(d.fields(), database.JSON(&d.payload)) }
	found, err := database.Rows(ctx, q, fields, `
		SELECT `+deliveryColumns+`, payload FROM deliveries WHERE repository_id = $1 AND subject = $2 AND due_at IS NOT NULL`,
		d.repositoryID, d.subject)
	if err != nil {
		return nil, fmt.Errorf("read deliveries: %w", err)
	}
	return found, nil
}

// earlierEvent returns the event of a webhook with the same body as this one, or "" if there was none.
func (d Delivery) earlierEvent(ctx context.Context, q database.Querier) (string, error) {
	if d.digest == "" {
		return "", nil
	}
	return database.Value[string](ctx, q, `SELECT event FROM deliveries WHERE digest = $1 LIMIT 1`, d.digest)
}

func hasDeliveryWithGUID(ctx context.Context, q database.Querier, guid string) (bool, error) {
	return database.Value[bool](ctx, q, `SELECT TRUE FROM deliveries WHERE guid = $1`, guid)
}

// isToldOf reports whether any delivery has this one's subject.
func (d Delivery) isToldOf(ctx context.Context, q database.Querier) (bool, error) {
	if d.subject == "" {
		return false, nil
	}
	const query = `SELECT EXISTS (SELECT 1 FROM deliveries WHERE repository_id = $1 AND subject = $2)`
	return database.Value[bool](ctx, q, query, d.repositoryID, d.subject)
}

// isPullKnown reports whether any delivery tells of some head of a pull request.
func isPullKnown(ctx context.Context, q database.Querier, repositoryID int64, number expr.Value) (bool, error) {
	const query = `SELECT EXISTS (SELECT 1 FROM deliveries WHERE repository_id = $1 AND subject LIKE $2)`
	return database.Value[bool](ctx, q, query, repositoryID, fmt.Sprint("pull ", number, " %"))
}

// insert stores the delivery, and gives it its id.
func (d *Delivery) insert(tx *database.Tx) {
	text := []byte(noPayload)
	if d.payload != nil {
		text, _ = d.payload.MarshalJSON() // Plain data always encodes.
	}
	d.ID = tx.Next("deliveries")
	tx.Exec(`
		INSERT INTO deliveries (
			id, repository_id, source, guid, digest, event, subject, stand_in, payload, outcome, received_at, due_at)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)`,
		d.ID, d.repositoryID, d.source, d.GUID, d.digest, d.Event, d.subject, d.StandIn, string(text), d.Outcome, tx.Now(), d.Due)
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

	tx.Exec(`DELETE FROM deliveries WHERE repository_id = $1 AND subject = $2 AND stand_in AND `+isSetAside,
		d.repositoryID, d.subject)

	// The stand-in loses its subject here. It answers for one webhook only, since a branch can come back to a commit.
	answered := tx.Change(`
		UPDATE deliveries SET subject = ''
		WHERE repository_id = $1 AND subject = $2 AND stand_in AND due_at IS NULL AND outcome <> '' AND state = ''`,
		d.repositoryID, d.subject)
	if answered {
		tx.Exec(`UPDATE deliveries SET outcome = 'polling found it first' WHERE id = $1`, d.ID)
	}
	return answered
}

// supersedeEarlier is for a new stand-in. It keeps what told of the ref's earlier visit to the same commit from answering for it.
// A recent webhook still answers, since it may only have been ahead of git.
func (d Delivery) supersedeEarlier(tx *database.Tx) {
	if d.subject == "" {
		return
	}
	tx.Exec(`
		UPDATE deliveries SET subject = ''
		WHERE repository_id = $1 AND subject = $2 AND due_at IS NULL AND (stand_in OR event <> $3 AND received_at < $4)`,
		d.repositoryID, d.subject, ownEvent, database.At(time.Now().Add(-overlap)))
}
