package triggers

import (
	"baton/internal/server/repos"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"baton/internal/workflow/expr"
	"context"
	"encoding/json"
	"fmt"
)

// eventsPerWrite is how many events of runs, or ticks, one transaction moves to the inbox.
const eventsPerWrite = 100

// followRuns moves the events of runs to the inbox. It reads no run, so none can make it fail.
func (s *Service) followRuns(ctx context.Context) error {
	for {
		// Mostly there is none, and finding that out takes no write.
		first, err := store.RunEvents(ctx, s.db, 1)
		if err != nil {
			return fmt.Errorf("read the events of runs: %w", err)
		}
		if len(first) == 0 {
			return nil
		}

		err = s.db.Write(ctx, func(tx *database.Tx) error {
			events, err := store.RunEvents(ctx, tx, eventsPerWrite)
			for _, e := range events {
				d := newDelivery(e.RepositoryID, fromRun, "workflow_run", nil)
				d.insert(tx)
				tx.Exec(`
					UPDATE deliveries
					SET payload = (SELECT '{"action":"' || action || '","run":' || run || '}' FROM run_events WHERE id = $2)
					WHERE id = $1`, d.ID, e.ID)
				e.Remove(tx)
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("move the events of runs to the inbox: %w", err)
		}
		s.inbox.Raise()
	}
}

// occasionOfRunEvent returns the workflow_run event of a delivery that followRuns has left.
func (s *Service) occasionOfRunEvent(repository repos.Repository, trunk *tree, d Delivery) (occasion, error) {
	var cause store.Run
	text, _ := d.at("run").MarshalJSON() // It came as JSON, so it encodes.
	if err := json.Unmarshal(text, &cause); err != nil {
		return occasion{}, fmt.Errorf("read run %s: %w", d.text("run", "id"), err)
	}

	// actions/checkout compares these ids with that of the payload's own repository, which is the forge's id.
	run := s.site.Run(repository, cause)
	run.Repository.ID = int64(factsOf(repository).Get("id").Number())
	if !run.HeadRepository.Fork {
		run.HeadRepository.ID = run.Repository.ID
	}
	followed := s.site.Workflow(repository, repos.Workflow{ID: cause.WorkflowID, Name: cause.Name, Path: cause.Path})
	payload := expr.NewObject().Set("action", d.at("action")).Set("workflow_run", asValue(run)).Set("workflow", asValue(followed))

	o := onTrunk(repository, trunk, "workflow_run", cause.TriggeringActor, payload)
	o.depth = cause.Depth + 1
	return o, nil
}
