package triggers

import (
	"baton/internal/base/usererr"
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

// lateAfter is how late a scheduled run may start before it gets a notice of that.
const lateAfter = time.Minute

// schedule is one entry under a workflow's `on.schedule`.
type schedule struct {
	workflowID int64
	cron, zone string
}

// next returns the schedule's first tick after a moment.
// It is the zero time for a schedule that is invalid. The run of the push that brought it has said so.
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
func setSchedules(ctx context.Context, tx *database.Tx, repositoryID int64, wanted []schedule) error {
	stored, err := ticks(ctx, tx, `workflow_id IN (SELECT id FROM workflows WHERE repository_id = $1)`, repositoryID)
	if err != nil {
		return err
	}
	for _, t := range stored {
		if old := t.schedule; !slices.Contains(wanted, old) {
			const remove = `DELETE FROM schedules WHERE workflow_id = $1 AND cron = $2 AND zone = $3`
			tx.Exec(remove, old.workflowID, old.cron, old.zone)
		}
	}
	now := time.Now()
	for _, s := range wanted {
		tx.Exec(`INSERT INTO schedules (workflow_id, cron, zone, due_at) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`,
			s.workflowID, s.cron, s.zone, s.next(now))
	}
	return nil
}

func (s *Service) fireSchedules(ctx context.Context) error {
	due, err := ticks(ctx, s.db, `due_at <= $1 ORDER BY due_at`, database.At(time.Now()))
	if err != nil {
		return err
	}
	var failures []error // One schedule's failure holds up no other.
	for _, t := range due {
		failures = append(failures, s.fire(ctx, t))
	}
	return errors.Join(failures...)
}

// fire starts a run in the transaction that moves its schedule on.
// One run makes up for all the ticks that an outage has swallowed.
func (s *Service) fire(ctx context.Context, t tick) error {
	scheduled, err := repos.WorkflowByID(ctx, s.db, t.schedule.workflowID)
	if usererr.KindOf(err) == usererr.NotFound { // Its repository has just been removed.
		return nil
	}
	if err != nil {
		return err
	}
	repository, err := repos.RepositoryByID(ctx, s.db, scheduled.RepositoryID)
	if err != nil {
		return err
	}
	trunk, err := s.readTrunk(ctx, repository)
	if err != nil {
		return err
	}

	payload := expr.NewObject().SetString("schedule", t.schedule.cron)
	o := onTrunk(repository, trunk, "schedule", cmp.Or(trunk.head.Author(), serverActor), payload)
	o.onlyFile = scheduled.Path
	now := time.Now()
	if now.Sub(t.due.Time) > lateAfter {
		const late = "This run was due at %s, when the server could not start it. It also stands for any ticks since."
		o.notices = []string{fmt.Sprintf(late, t.due.Format(time.RFC3339))}
	}
	_, err = s.start(ctx, repository, func(tx *database.Tx) bool { return t.advance(tx, now) }, o)
	return err
}
