package triggers

import (
	"baton/internal/forge"
	"baton/internal/server/repos"
	"baton/internal/storage/database"
	"baton/internal/workflow/expr"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
)

// overlap covers a forge's clock, and a record that it writes late.
const overlap = 10 * time.Minute

// standIn returns what is due in place of a webhook, once that has had its time to come or to be caught up with.
func (in *Intake) standIn(event string, payload *expr.Object) Delivery {
	d := Delivery{Event: event, StandIn: true, payload: payload, Due: database.At(time.Now().Add(2 * in.CatchUp))}
	d.subject = subjectOf(d)
	return d
}

// doubled reports whether the other of a webhook and its stand-in is to start the runs, or has. It then says so in place of d's outcome.
func (d Delivery) doubled(ctx context.Context, tx *database.Tx, r repos.Repository) bool {
	if d.subject == "" {
		return false
	}
	if d.StandIn {
		told, _ := database.Value[bool](ctx, tx, `SELECT TRUE FROM deliveries WHERE repository_id = $1 AND subject = $2 AND NOT stand_in LIMIT 1`, r.ID, d.subject) // a failure fails the next statement too
		return told && tx.Change(`DELETE FROM deliveries WHERE id = $1`, d.ID)
	}
	// A stand-in answers for one webhook only, since a branch can come back to a commit. Polling cannot see a reopening.
	return d.at("action").String() != "reopened" && tx.Change(`UPDATE deliveries SET subject = '' WHERE repository_id = $1 AND subject = $2 AND stand_in AND due_at IS NULL AND outcome <> ''`, r.ID, d.subject) &&
		tx.Change(`UPDATE deliveries SET outcome = 'polling found it first' WHERE id = $1`, d.ID)
}

// supersede keeps what told of a ref's earlier visit to a commit from answering for this stand-in's.
// A recent webhook may only have been ahead of git.
func (d Delivery) supersede(tx *database.Tx, r repos.Repository) {
	tx.Exec(`UPDATE deliveries SET subject = '' WHERE repository_id = $1 AND subject = $2 AND due_at IS NULL AND (stand_in OR event <> $3 AND received_at < $4)`,
		r.ID, d.subject, ownEvent, database.At(time.Now().Add(-overlap)))
}

// catchUpWithForges fetches an App's failed webhooks. Without an App, it finds pull requests by looking, as polling finds pushes.
func (in *Intake) catchUpWithForges(ctx context.Context) error {
	all, err := repos.Forges(ctx, in.DB)
	for _, f := range all {
		began := database.At(time.Now())
		failure := in.catchUpWith(ctx, f, f.CaughtUp.Add(-overlap))
		if failure == nil {
			_, failure = in.DB.Change(ctx, `UPDATE forges SET caught_up_at = $2 WHERE id = $1`, f.ID, began)
		}
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", f.Name, failure))
		}
	}
	return err
}

func (in *Intake) catchUpWith(ctx context.Context, f repos.Forge, since time.Time) error {
	site, siteErr := in.Forges.Open(f)
	repositories, err := f.Repositories(ctx, in.DB)
	err = cmp.Or(siteErr, err)
	if err != nil || len(repositories) == 0 {
		return err
	}
	if app, ok := site.(forge.App); ok {
		return app.Missed(ctx, since, func(id string) bool {
			known, _ := database.Value[bool](ctx, in.DB, `SELECT TRUE FROM deliveries WHERE guid = $1`, id) // keep asks again
			return !known && !in.unwanted.Contains(id)
		}, func(d forge.Delivery) error {
			_, err := in.keep(ctx, f, d, "")
			if err == nil {
				in.unwanted.Add(d.ID, true)
			}
			return err
		})
	}
	for _, r := range repositories {
		pulls, pullsErr := site.OpenPulls(ctx, r.Name, since)
		err = errors.Join(err, pullsErr, in.DB.Write(ctx, func(tx *database.Tx) error {
			return in.notePulls(ctx, tx, r, pulls, true)
		}))
	}
	return err
}

// notePulls leaves a stand-in for each head that nothing has told of. Unless they are news, they are only remembered.
func (in *Intake) notePulls(ctx context.Context, tx *database.Tx, r repos.Repository, pulls []expr.Value, news bool) error {
	for _, pull := range pulls {
		payload := expr.NewObject().SetString("action", "opened").Set("number", pull.At("number")).Set("pull_request", pull).Set("repository", r.Facts.Value()).Set("sender", pull.At("user"))
		d := in.standIn("pull_request", payload)
		var known, older bool
		_, err := database.Rows(ctx, tx, func(*struct{}) []any { return []any{&known, &older} }, `
			SELECT EXISTS (SELECT 1 FROM deliveries WHERE repository_id = $1 AND subject = $2), EXISTS (SELECT 1 FROM deliveries WHERE repository_id = $1 AND subject LIKE $3)`,
			r.ID, d.subject, fmt.Sprint("pull ", pull.At("number"), " %"))
		if err != nil {
			return err
		}
		if !news {
			d.Due = database.Time{}
			d.payload = nil
		} else if older {
			payload.SetString("action", "synchronize")
		}
		if !known {
			d.insert(tx, r)
		}
	}
	return nil
}
