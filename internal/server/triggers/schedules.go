package triggers

import (
	"baton/internal/server/repos"
	"baton/internal/storage/database"
	"baton/internal/workflow/expr"
	"baton/internal/workflow/trigger"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// tick is a row of schedules.
type tick struct {
	workflow   int64
	cron, zone string
	due        database.Time
}

func (t *tick) fields() []any { return []any{&t.workflow, &t.cron, &t.zone, &t.due} }

// next is the zero time for a schedule that is invalid, which the run of its push has said.
func (t tick) next(now time.Time) database.Time {
	schedule, err := trigger.ParseSchedule(t.cron, t.zone)
	if err != nil {
		return database.Time{}
	}
	return database.At(schedule.Next(now))
}

// index records what the default branch holds: its workflows, their schedules, and which of them follow runs.
// A schedule that was there before keeps its next tick.
func index(ctx context.Context, tx *database.Tx, r repos.Repository, trunk *tree) error {
	now := time.Now()
	stale, err := database.Rows(ctx, tx, (*tick).fields, `SELECT workflow_id, cron, zone, due_at FROM schedules WHERE workflow_id IN (SELECT id FROM workflows WHERE repository_id = $1)`, r.ID)
	tx.Exec(`UPDATE repositories SET default_branch = $2 WHERE id = $1`, r.ID, r.DefaultBranch)
	tx.Exec(`UPDATE workflows SET present = FALSE, follows_runs = FALSE WHERE repository_id = $1`, r.ID)
	for _, c := range trunk.workflows() {
		name := c.path
		if c.mistake == nil {
			name = c.workflow.Name
		}
		id, noteErr := r.NoteWorkflow(ctx, tx, c.path, name)
		tx.Exec(`UPDATE workflows SET present = TRUE, name = $2, follows_runs = $3 WHERE id = $1`, id, name, c.mistake == nil && c.workflow.Event("workflow_run") != nil)
		err = cmp.Or(err, noteErr)
		if c.mistake != nil || c.workflow.Event("schedule") == nil {
			continue
		}
		for _, entry := range c.workflow.Event("schedule").Config.List() {
			t := tick{workflow: id, cron: entry.Get("cron").Text(), zone: entry.Get("timezone").Text()}
			tx.Exec(`INSERT INTO schedules (workflow_id, cron, zone, due_at) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`, id, t.cron, t.zone, t.next(now))
			stale = slices.DeleteFunc(stale, func(old tick) bool {
				return old.workflow == id && old.cron == t.cron && old.zone == t.zone
			})
		}
	}
	for _, t := range stale {
		tx.Exec(`DELETE FROM schedules WHERE workflow_id = $1 AND cron = $2 AND zone = $3`, t.workflow, t.cron, t.zone)
	}
	return err
}

func (in *Intake) fireSchedules(ctx context.Context) error {
	due, err := database.Rows(ctx, in.DB, (*tick).fields, `SELECT workflow_id, cron, zone, due_at FROM schedules WHERE due_at <= $1 ORDER BY due_at`, database.At(time.Now()))
	for _, t := range due {
		err = errors.Join(err, in.fire(ctx, t))
	}
	return err
}

// fire starts a run in the transaction that moves its schedule on. One run makes up for all the ticks that an outage has swallowed.
func (in *Intake) fire(ctx context.Context, t tick) error {
	var repositoryID int64
	var file string
	found, err := database.Rows(ctx, in.DB, func(*struct{}) []any {
		return []any{&repositoryID, &file}
	}, `SELECT repository_id, path FROM workflows WHERE id = $1`, t.workflow)
	if len(found) == 0 {
		return err
	}
	repository, err := repos.RepositoryByID(ctx, in.DB, repositoryID)
	if err != nil {
		return err
	}
	trunk, err := in.trunk(ctx, repository)
	if err != nil {
		return err
	}
	o := onTrunk(repository, trunk, "schedule", cmp.Or(trunk.head.Author(), "baton"), expr.NewObject().SetString("schedule", t.cron))
	now := time.Now()
	o.only = file
	if now.Sub(t.due.Time) > time.Minute {
		o.notices = []string{fmt.Sprintf("This run was due at %s, when the server could not start it. It also stands for any ticks since.", t.due.Format(time.RFC3339))}
	}
	starts, err := in.starts(ctx, o)
	if err == nil {
		_, err = in.Start(ctx, repository, func(tx *database.Tx) bool {
			return tx.Change(`UPDATE schedules SET due_at = $5 WHERE workflow_id = $1 AND cron = $2 AND zone = $3 AND due_at = $4`, t.workflow, t.cron, t.zone, t.due, t.next(now))
		}, starts)
	}
	return err
}
