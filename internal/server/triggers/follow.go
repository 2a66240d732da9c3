package triggers

import (
	"baton/internal/server/repos"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"baton/internal/workflow/expr"
	"context"
	"errors"
)

// runEvent is a row of run_events.
type runEvent struct {
	id     int64
	action string
	run    store.Run
}

// followRuns starts the workflows that listen for workflow_run.
func (in *Intake) followRuns(ctx context.Context) error {
	events, err := database.Rows(ctx, in.DB, func(e *runEvent) []any {
		return []any{&e.id, &e.action, database.JSON(&e.run)}
	}, `SELECT id, action, run FROM run_events ORDER BY id`)
	for _, e := range events {
		err = errors.Join(err, in.follow(ctx, e))
	}
	return err
}

func (in *Intake) follow(ctx context.Context, e runEvent) error {
	repository, err := repos.RepositoryByID(ctx, in.DB, e.run.RepositoryID)
	if err != nil {
		return err
	}
	trunk, err := in.trunk(ctx, repository)
	if err != nil {
		return err
	}
	run := in.Site.Run(repository, e.run)
	run.Repository.ID = int64(factsOf(repository).Get("id").Number())
	if !run.HeadRepository.Fork { // actions/checkout compares them with the payload's own
		run.HeadRepository.ID = run.Repository.ID
	}
	payload := expr.NewObject().SetString("action", e.action).Set("workflow_run", asValue(run)).
		Set("workflow", asValue(in.Site.Workflow(repository, repos.Workflow{
			ID:   e.run.WorkflowID,
			Name: e.run.Name,
			Path: e.run.Path,
		})))
	o := onTrunk(repository, trunk, "workflow_run", e.run.TriggeringActor, payload)
	o.depth = e.run.Depth + 1
	starts, err := in.starts(ctx, o)
	if err == nil {
		_, err = in.Start(ctx, repository, func(tx *database.Tx) bool {
			return tx.Change(`DELETE FROM run_events WHERE id = $1 AND run_id = $2 AND action = $3`, e.id, e.run.ID, e.action)
		}, starts)
	}
	return err
}
