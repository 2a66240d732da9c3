package triggers

import (
	"baton/internal/base/logs"
	"baton/internal/base/usererr"
	"baton/internal/forge"
	"baton/internal/server/repos"
	"baton/internal/source/git"
	"baton/internal/storage/database"
	"baton/internal/workflow/expr"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
)

const (
	// maxDelay is how long a delivery is tried while its forge fails.
	maxDelay = 3 * 24 * time.Hour
	// gathering lets the requests that one press of "Re-run failed checks" sends become one attempt.
	gathering = time.Second
)

// Delivery is a webhook as the inbox has it. Its JSON is stable.
type Delivery struct {
	ID    int64  `json:"id"`
	GUID  string `json:"guid"`
	Event string `json:"event"`
	// StandIn marks what polling found, and what counts only if no webhook tells of it.
	StandIn bool `json:"found_by_polling"`
	// Outcome is what became of it or, until Due is empty, why it waits.
	Outcome  string        `json:"outcome"`
	Received database.Time `json:"received_at"`
	Due      database.Time `json:"due_at,omitzero"`

	digest, subject string
	payload         *expr.Object
	tries           int
}

func (d Delivery) at(path ...string) expr.Value { return d.payload.Value().At(path...) }

const deliveryColumns = `id, guid, event, stand_in, outcome, received_at, due_at, subject, tries`

func (d *Delivery) fields() []any {
	return []any{&d.ID, &d.GUID, &d.Event, &d.StandIn, &d.Outcome, &d.Received, &d.Due, &d.subject, &d.tries}
}

// Deliveries returns a page of a repository's, the newest first, and counts them.
func Deliveries(ctx context.Context, q database.Querier, r repos.Repository, page database.Page) ([]Delivery, int, error) {
	const shown = ` FROM deliveries WHERE repository_id = $1 AND (NOT stand_in OR outcome <> '')`
	total, countErr := database.Value[int](ctx, q, `SELECT COUNT(*)`+shown, r.ID)
	found, err := database.Rows(ctx, q, (*Delivery).fields, `SELECT `+deliveryColumns+shown+` ORDER BY id DESC`+page.Clause(), r.ID)
	return found, total, cmp.Or(countErr, err)
}

func (d Delivery) insert(tx *database.Tx, r repos.Repository) {
	tx.Exec(`INSERT INTO deliveries (id, repository_id, guid, digest, event, subject, stand_in, payload, received_at, due_at) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)`,
		tx.Next("deliveries"), r.ID, d.GUID, d.digest, d.Event, d.subject, d.StandIn, database.JSON(d.payload), database.At(time.Now()), d.Due)
}

// subjectOf is alike for a webhook and its stand-in, and for the requests that may share an attempt.
func subjectOf(d Delivery) string {
	switch action := d.at("action").String(); {
	case d.Event == "push":
		return fmt.Sprint("push ", d.at("ref"), " ", cmp.Or(d.at("head_commit", "id").String(), d.at("after").String()))
	case d.Event == "delete": // for which Gitea sends no push
		return fmt.Sprint("push ", refOf(d), " ", git.NoCommit)
	case d.Event == "pull_request" && (action == "opened" || action == "synchronize" || action == "reopened"):
		return fmt.Sprint("pull ", d.at("pull_request", "number"), " ", d.at("pull_request", "head", "sha"))
	case d.Event == forge.RerunEvent && d.at("check_run").Truthy():
		run, _ := checkOf(d)
		return fmt.Sprint("rerun ", run, " ", d.at("sender", "login"))
	}
	return ""
}

// Receive stores a webhook, and says what became of it. Only then may it be acknowledged.
func (in *Intake) Receive(ctx context.Context, f repos.Forge, header http.Header, body []byte) (string, error) {
	site, err := in.Forges.Open(f)
	if err != nil {
		return "", err
	}
	switch received, err := site.Receive(header, body); {
	case errors.Is(err, forge.ErrForged):
		return "", usererr.Unauthenticated.Errorf("%v", err)
	case err != nil:
		return "", usererr.Malformed.Errorf("%v", err)
	case received.ID == "" || len(received.ID) > 100 || len(received.Event) > 100:
		return "", usererr.Malformed.Errorf("the webhook lacks the headers that name it")
	default:
		return in.keep(ctx, f, received, fmt.Sprintf("%x", sha256.Sum256(body)))
	}
}

// keep knows a replay by its digest, since a signature does not cover the id. One from the forge's own record has no digest.
func (in *Intake) keep(ctx context.Context, f repos.Forge, received forge.Delivery, digest string) (said string, err error) {
	d := Delivery{
		GUID:    received.ID,
		Event:   received.Event,
		payload: received.Payload,
		digest:  digest,
		Due:     database.At(time.Now()),
	}
	r, err := repos.RepositoryNamed(ctx, in.DB, d.at("repository", "full_name").String())
	d.subject = subjectOf(d)
	switch {
	case err != nil && usererr.KindOf(err) != usererr.NotFound:
		return "", err
	case r.ForgeID != f.ID:
		return "ignored: it is about no repository that is connected to this forge", nil
	case !isTrigger(d.Event) || received.Own && d.subject == "":
		return "ignored: it starts no workflow", nil
	case received.Own: // it is kept so that polling does not take it for one that was missed
		d.Event = ownEvent
		d.payload = nil
	case d.Event == forge.RerunEvent:
		d.Due = database.At(d.Due.Add(gathering))
	}
	err = in.DB.Write(ctx, func(tx *database.Tx) error {
		known, knownErr := database.Value[bool](ctx, tx, `SELECT TRUE FROM deliveries WHERE guid = $1`, d.GUID)
		replayed, err := database.Value[bool](ctx, tx, `SELECT TRUE FROM deliveries WHERE digest = $1 LIMIT 1`, cmp.Or(digest, "none"))
		said = "stored"
		switch {
		case known:
			said = "ignored: it has come before"
		case replayed: // if it is genuine, GitHub records this as a failure, and catching up fetches it
			return usererr.Conflict.Errorf("a webhook with the same body has come before")
		default:
			d.insert(tx, r)
			tx.Afterwards(in.inbox.Raise)
		}
		return cmp.Or(knownErr, err)
	})
	return said, err
}

// emptyInbox gives each repository a worker of its own, which takes its deliveries in order.
func (in *Intake) emptyInbox(ctx context.Context) error {
	ids, err := database.Column[int64](ctx, in.DB, `SELECT DISTINCT repository_id FROM deliveries WHERE due_at <= $1`, database.At(time.Now()))
	for _, id := range ids {
		if _, taken := in.handling.LoadOrStore(id, true); taken {
			continue
		}
		in.working.Go(func() {
			defer in.handling.Delete(id)
			more, err := in.handleNext(ctx, id)
			for more {
				more, err = in.handleNext(ctx, id)
			}
			if err != nil && ctx.Err() == nil {
				in.Log.Error("handling a webhook failed", "error", err)
			}
		})
	}
	return err
}

// outcome ends a delivery's handling, with nothing started.
type outcome string

func (o outcome) Error() string { return string(o) }

func (in *Intake) handleNext(ctx context.Context, repositoryID int64) (more bool, err error) {
	due, err := database.Rows(ctx, in.DB, func(d *Delivery) []any { return append(d.fields(), database.JSON(&d.payload)) },
		`SELECT `+deliveryColumns+`, payload FROM deliveries WHERE due_at <= $2 AND repository_id = $1 ORDER BY id LIMIT 1`, repositoryID, database.At(time.Now()))
	if len(due) == 0 {
		return false, err
	}
	d := due[0]
	r, err := repos.RepositoryByID(ctx, in.DB, repositoryID)
	if err == nil {
		err = in.handle(ctx, r, d)
	}
	if err == nil || ctx.Err() != nil {
		return err == nil, err
	}
	failure := err
	text := forge.Clip(logs.OneLine(err.Error()), 500)
	err = in.DB.Write(ctx, func(tx *database.Tx) error {
		if _, final := errors.AsType[outcome](failure); final {
			d.finish(tx, text)
		} else if time.Since(d.Received.Time) > maxDelay {
			d.finish(tx, "given up: "+text)
		} else {
			tx.Exec(`UPDATE deliveries SET tries = tries + 1, outcome = $2, due_at = $3 WHERE id = $1 AND due_at IS NOT NULL`, d.ID, "waiting: "+text, database.At(forge.Backoff(failure, d.tries)))
		}
		return nil
	})
	return err == nil, err
}

// finish is the guard of whatever a delivery starts: it reports false if that has been done.
func (d Delivery) finish(tx *database.Tx, text string) bool {
	return tx.Change(`UPDATE deliveries SET due_at = NULL, payload = 'null', outcome = $2 WHERE id = $1 AND due_at IS NOT NULL`, d.ID, text)
}

// start begins the runs of a delivery's occasions, once.
func (in *Intake) start(ctx context.Context, r repos.Repository, d Delivery, occasions []occasion, remark string) error {
	starts, err := in.startsOfAll(ctx, occasions)
	if err != nil {
		return err
	}
	var files []string
	for _, start := range starts {
		files = append(files, start.Run.Path[strings.LastIndex(start.Run.Path, "/")+1:])
	}
	text := "started " + strings.Join(files, ", ")
	if files == nil {
		text = "no workflow listens for it"
	}
	if remark != "" {
		text = strings.TrimSuffix(remark+"; "+text, "; no workflow listens for it")
	}
	_, err = in.Start(ctx, r, func(tx *database.Tx) bool {
		return d.finish(tx, forge.Clip(text, 500)) && !d.doubled(ctx, tx, r)
	}, starts)
	return err
}
