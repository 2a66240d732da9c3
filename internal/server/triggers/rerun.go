package triggers

import (
	"baton/internal/base/usererr"
	"baton/internal/server/repos"
	"baton/internal/server/runs/scheduler"
	"baton/internal/server/runs/store"
	"context"
)

// Rerun gives a request for a new attempt its definition, and passes it to the scheduler. The policy is always today's.
// The workflows of other repositories are today's too, if the whole run is repeated or if it lacked some of them.
func (s *Service) Rerun(ctx context.Context, repository repos.Repository, run store.Run, request scheduler.Rerun) error {
	trunk, err := s.readTrunk(ctx, repository)
	if err != nil {
		return err
	}
	if request.Wanted != nil && !s.scheduler.Incomplete(ctx, run.ID) {
		request.Definition.Policy, request.Definition.Unreadable = trunk.policy()
		return s.scheduler.Rerun(ctx, request)
	}

	t, err := s.readTree(ctx, repository.ID, run.Head.ID)
	if err != nil {
		return err
	}
	file, found := t.file(run.Path)
	if !found {
		return usererr.Invalid.Errorf("commit %.12s has no workflow %s", run.Head.ID, run.Path)
	}
	if file.mistake != nil {
		return usererr.Invalid.Errorf("%v", file.mistake)
	}
	memory := s.newShare()
	defer memory.release()
	d, err := s.define(ctx, memory, occasion{repository: repository, tree: t, trunk: trunk}, file)
	if err != nil {
		return err
	}
	if d.mistake != nil {
		return usererr.Invalid.Errorf("%v", d.mistake)
	}
	request.Definition = d.definition
	return s.scheduler.Rerun(ctx, request)
}
