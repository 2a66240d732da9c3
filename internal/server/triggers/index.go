package triggers

import (
	"baton/internal/server/repos"
	"baton/internal/storage/database"
	"context"
	"time"
)

// indexEvent is the event of a delivery that asks for the default branch to be indexed. It starts no workflow.
const indexEvent = "index"

func askForIndex(tx *database.Tx, repository repos.Repository) {
	d := newDelivery(repository.ID, fromPolling, indexEvent, nil)
	d.insert(tx)
}

// reindex indexes the default branch as it is now, in the transaction that finishes the delivery.
func (s *Service) reindex(ctx context.Context, repository repos.Repository, d Delivery) error {
	trunk, err := s.readTrunk(ctx, repository)
	if err != nil {
		return err
	}
	files := trunk.workflows()
	return s.db.Write(ctx, func(tx *database.Tx) error {
		if !d.finish(tx, "") {
			return nil
		}
		return index(ctx, tx, repository, files)
	})
}

// Indexer reads the workflows of a commit of a repository's default branch, and returns the write that records them.
// The reading takes git, and so must not be done within a transaction.
func (s *Service) Indexer(ctx context.Context, repository repos.Repository, commit string) (func(*database.Tx) error, error) {
	trunk, err := s.readTree(ctx, repository.ID, commit)
	if err != nil {
		return nil, err
	}
	files := trunk.workflows()
	return func(tx *database.Tx) error { return index(ctx, tx, repository, files) }, nil
}

// index records what the default branch holds: its workflows, which of them follow runs, and their schedules.
func index(ctx context.Context, tx *database.Tx, repository repos.Repository, files []workflowFile) error {
	present := make([]repos.PresentWorkflow, len(files))
	for i, file := range files {
		present[i] = repos.PresentWorkflow{Path: file.path, Name: file.path, FollowsRuns: file.on("workflow_run") != nil}
		if file.outline != nil {
			present[i].Name = file.outline.Name
		}
	}
	ids, err := repository.SetPresentWorkflows(ctx, tx, present)
	if err != nil {
		return err
	}

	now := time.Now()
	schedules := map[schedule]database.Time{}
	for i, file := range files {
		on := file.on("schedule")
		if on == nil || file.mistake != nil { // Its schedules may be past their limits.
			continue
		}
		for _, entry := range on.Config.List() {
			wanted := schedule{workflowID: ids[i], cron: entry.Get("cron").Text(), zone: entry.Get("timezone").Text()}
			schedules[wanted] = wanted.next(now)
		}
	}
	return setSchedules(ctx, tx, repository.ID, schedules)
}
