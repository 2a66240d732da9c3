package triggers

import (
	"baton/internal/server/repos"
	"baton/internal/storage/database"
	"context"
)

// Indexer reads the workflows of a commit of a repository's default branch, and returns the write that records them.
// The reading takes git, and so must not be done within a transaction.
func (s *Service) Indexer(ctx context.Context, repository repos.Repository, commit string) (func(*database.Tx) error, error) {
	trunk, err := s.readTree(ctx, repository.ID, commit)
	if err != nil {
		return nil, err
	}
	return func(tx *database.Tx) error { return index(ctx, tx, repository, trunk) }, nil
}

// index records what the default branch holds: its workflows, which of them follow runs, and their schedules.
func index(ctx context.Context, tx *database.Tx, repository repos.Repository, trunk *tree) error {
	files := trunk.workflows()
	present := make([]repos.PresentWorkflow, len(files))
	for i, file := range files {
		present[i] = repos.PresentWorkflow{Path: file.path, Name: file.path, FollowsRuns: file.on("workflow_run") != nil}
		if file.mistake == nil {
			present[i].Name = file.workflow.Name
		}
	}
	repository.SaveDefaultBranch(tx)
	ids, err := repository.SetPresentWorkflows(ctx, tx, present)
	if err != nil {
		return err
	}

	var schedules []schedule
	for i, file := range files {
		on := file.on("schedule")
		if on == nil {
			continue
		}
		for _, entry := range on.Config.List() {
			cron := entry.Get("cron").Text()
			schedules = append(schedules, schedule{workflowID: ids[i], cron: cron, zone: entry.Get("timezone").Text()})
		}
	}
	return setSchedules(ctx, tx, repository.ID, schedules)
}
