package triggers

import (
	"baton/internal/server/repos"
	"baton/internal/server/runs/store"
	"baton/internal/workflow/expr"
	"context"
	"errors"
	"fmt"
)

// followRuns starts the workflows that listen for workflow_run.
func (s *Service) followRuns(ctx context.Context) error {
	events, err := store.RunEvents(ctx, s.db)
	if err != nil {
		return fmt.Errorf("read the events of runs: %w", err)
	}
	var failures []error // One event's failure holds up no other.
	for _, e := range events {
		failures = append(failures, s.follow(ctx, e))
	}
	return errors.Join(failures...)
}

func (s *Service) follow(ctx context.Context, e store.RunEvent) error {
	repository, err := repos.RepositoryByID(ctx, s.db, e.Run.RepositoryID)
	if err != nil {
		return err
	}
	trunk, err := s.readTrunk(ctx, repository)
	if err != nil {
		return err
	}

	// actions/checkout compares these ids with that of the payload's own repository, which is the forge's id.
	run := s.site.Run(repository, e.Run)
	run.Repository.ID = int64(factsOf(repository).Get("id").Number())
	if !run.HeadRepository.Fork {
		run.HeadRepository.ID = run.Repository.ID
	}
	followed := s.site.Workflow(repository, repos.Workflow{ID: e.Run.WorkflowID, Name: e.Run.Name, Path: e.Run.Path})
	payload := expr.NewObject().SetString("action", e.Action).Set("workflow_run", asValue(run)).Set("workflow", asValue(followed))

	o := onTrunk(repository, trunk, "workflow_run", e.Run.TriggeringActor, payload)
	o.depth = e.Run.Depth + 1
	_, err = s.start(ctx, repository, e.Take, o)
	return err
}
