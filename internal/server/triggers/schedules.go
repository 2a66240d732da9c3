package triggers

import (
	"baton/internal/server/repos"
	"baton/internal/storage/database"
	"baton/internal/workflow/expr"
	"baton/internal/workflow/trigger"
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

// lateAfter is how late a scheduled run may start before it gets a notice of that.
const lateAfter = time.Minute

// schedule is one entry under a workflow's `on.schedule`.
type schedule struct {
	workflowID int64
	cron, zone string
}

// next returns the schedule's first tick after a moment.
// It is the zero time for a schedule that is invalid, as one that an earlier release has stored can be.
func (s schedule) next(after time.Time) database.Time {
	parsed, err := trigger.ParseSchedule(s.cron, s.zone)
	if err != nil {
		return database.Time{}
	}
	return database.At(parsed.Next(after))
}

// tick is a schedule with the moment at which it is next due.
type tick struct {
	schedule schedule
	due      database.Time
}

func ticks(ctx context.Context, q database.Querier, condition string, args ...any) ([]tick, error) {
	fields := func(t *tick) []any { return []any{&t.schedule.workflowID, &t.schedule.cron, &t.schedule.zone, &t.due} }
	found, err := database.Rows(ctx, q, fields, `SELECT workflow_id, cron, zone, due_at FROM schedules WHERE `+condition, args...)
	if err != nil {
		return nil, fmt.Errorf("read schedules: %w", err)
	}
	return found, nil
}

// advance moves the schedule on to its first tick after now. It reports false if another server has done so first.
func (t tick) advance(tx *database.Tx, now time.Time) bool {
	return tx.Change(`UPDATE schedules SET due_at = $5 WHERE workflow_id = $1 AND cron = $2 AND zone = $3 AND due_at = $4`,
		t.schedule.workflowID, t.schedule.cron, t.schedule.zone, t.due, t.schedule.next(now))
}

// setSchedules replaces a repository's schedules. One that was there before keeps its next tick.
func setSchedules(ctx context.Context, tx *database.Tx, repositoryID int64, wanted map[schedule]database.Time) error {
	stored, err := ticks(ctx, tx, `workflow_id IN (SELECT id FROM workflows WHERE repository_id = $1)`, repositoryID)
	if err != nil {
		return err
	}
	for _, t := range stored {
		old := t.schedule
		if _, stays := wanted[old]; !stays {
			const remove = `DELETE FROM schedules WHERE workflow_id = $1 AND cron = $2 AND zone = $3`
			tx.Exec(remove, old.workflowID, old.cron, old.zone)
		}
		delete(wanted, old)
	}
	for s, due := range wanted {
		tx.Exec(`INSERT INTO schedules (workflow_id, cron, zone, due_at) VALUES ($1, $2, $3, $4)`,
			s.workflowID, s.cron, s.zone, due)
	}
	return nil
}

// fireSchedules moves the ticks that are due to the inbox.
func (s *Service) fireSchedules(ctx context.Context) error {
	now := time.Now()
	due, err := ticks(ctx, s.db, `due_at <= $1 ORDER BY due_at`, database.At(now))
	if err != nil {
		return err
	}
	for some := range slices.Chunk(due, eventsPerWrite) {
		err := s.db.Write(ctx, func(tx *database.Tx) error {
			for _, t := range some {
				if err := t.fire(ctx, tx, now); err != nil {
					return fmt.Errorf("fire a schedule of workflow %d: %w", t.schedule.workflowID, err)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		s.inbox.Raise()
	}
	return nil
}

// fire leaves a delivery, and moves the schedule on. One delivery stands for all the ticks that pass before it is handled.
func (t tick) fire(ctx context.Context, tx *database.Tx, now time.Time) error {
	if !t.advance(tx, now) {
		return nil
	}
	scheduled, err := repos.WorkflowByID(ctx, tx, t.schedule.workflowID)
	if err != nil {
		return err
	}
	payload := map[string]string{"workflow": scheduled.Path, "cron": t.schedule.cron, "due": t.due.Format(time.RFC3339)}
	d := newDelivery(scheduled.RepositoryID, fromSchedule, "schedule", expr.ObjectOf(payload))
	d.subject = repos.FitIndex(fmt.Sprint("tick ", scheduled.ID, " ", t.schedule.cron, " ", t.schedule.zone))
	waiting, err := d.unhandledAlike(ctx, tx)
	if err == nil && len(waiting) == 0 {
		d.insert(tx)
	}
	return err
}

// occasionOfTick returns the schedule event of a delivery that fire has left.
func occasionOfTick(repository repos.Repository, trunk *tree, d Delivery) occasion {
	payload := expr.NewObject().Set("schedule", d.at("cron"))
	o := onTrunk(repository, trunk, "schedule", cmp.Or(trunk.head.Author(), serverActor), payload)
	o.onlyFile = d.text("workflow")
	due, _ := time.Parse(time.RFC3339, d.text("due")) // The server has written it.
	if time.Since(due) > lateAfter {
		const late = "This run was due at %s, when the server could not start it. It also stands for any ticks since."
		o.notices = []string{fmt.Sprintf(late, d.text("due"))}
	}
	return o
}
