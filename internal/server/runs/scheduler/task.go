package scheduler

import (
	"baton/internal/engine/plan"
	"baton/internal/engine/result"
	"baton/internal/protocol/rpc"
	"baton/internal/protocol/task"
	"baton/internal/server/repos"
	"baton/internal/server/runs/store"
	"baton/internal/storage/cache"
	"baton/internal/storage/jobtoken"
	"context"
	"encoding/json"
	"fmt"
)

// maxTask keeps an answer small enough for a runner to read. One that it could not read would hold up all of its jobs.
const maxTask = rpc.MaxMessage / 2

// leased is a live lease with all that surrounds it.
type leased struct {
	lease      store.Lease
	job        store.Job
	run        store.Run
	repository repos.Repository
	plan       *livePlan
	place      *plan.Place
}

func (c *change) surroundings(l store.Lease, repository repos.Repository) (leased, error) {
	run, live, err := c.view(l.RunID)
	if err != nil {
		return leased{}, err
	}
	job, err := store.JobByID(c.ctx, c.tx, l.JobID)
	if err != nil {
		return leased{}, err
	}
	return leased{lease: l, job: job, run: run, repository: repository, plan: live, place: live.planner.Place(job.Leg)}, nil
}

// Permissions returns what the tokens of a lease's job may do, by scope.
func (s *Scheduler) Permissions(ctx context.Context, repository repos.Repository, l store.Lease) (map[string]string, error) {
	var levels map[string]string
	err := s.change(ctx, func(c *change) error {
		subject, err := c.surroundings(l, repository)
		if err != nil {
			return err
		}
		levels = subject.permissions()
		return nil
	})
	return levels, err
}

// assignment describes a lease's job to its runner.
func (c *change) assignment(l store.Lease) (*rpc.Assignment, error) {
	repository, err := repos.RepositoryByID(c.ctx, c.tx, l.RepositoryID)
	if err != nil {
		return nil, err
	}
	subject, err := c.surroundings(l, repository)
	if err != nil {
		return nil, err
	}
	described, err := c.taskOf(subject)
	if err != nil {
		return nil, err
	}

	encoded, err := json.Marshal(described)
	if err == nil && len(encoded) > maxTask {
		encoded, err = json.Marshal(task.Task{JobID: l.JobID, Fault: tooLarge()})
	}
	if err != nil {
		return nil, fmt.Errorf("encode its task: %w", err)
	}
	return &rpc.Assignment{Lease: l.ID, Task: encoded}, nil
}

func tooLarge() *result.Fault {
	return &result.Fault{
		Cause:   result.CauseConfig,
		Message: fmt.Sprintf("The job's variables, secrets and the outputs that it needs are over %d MiB together", maxTask>>20),
		Advice:  "pass large data as artifacts",
	}
}

// taskOf makes a job's task, and adds what a runner on another machine needs besides.
func (c *change) taskOf(subject leased) (*task.Task, error) {
	t := task.New(subject.job.ID, subject.plan.planner, subject.place, subject.plan.policy)
	t.Origin = subject.repository.URL
	t.Workflow.File = subject.plan.bundle.text.Files[subject.place.Workflow.Location.FileName()]
	t.Resources.Memory = subject.job.Demand.Memory // A retry may have raised it.
	if err := c.addValues(&t, subject); err != nil {
		return nil, fmt.Errorf("read its secrets and variables: %w", err)
	}
	if subject.permissions()["id-token"] != "" {
		c.grantIdentity(&t, subject)
	}

	github := t.Contexts.Get("github")
	scopes := passScopes(subject.run, github, subject.repository.DefaultRef())
	var err error
	t.LastPass, err = subject.run.LastPass(c.ctx, c.tx, t.PassKey, scopes)
	if err != nil {
		return nil, err
	}

	cacheAccess := cache.AccessOf(github, t.CacheModes)
	t.CacheMode = cacheAccess.Mode
	t.Token, err = c.s.authority.Issue(jobtoken.Job{
		Repository: subject.repository.Key(),
		RunNumber:  subject.run.Number,
		RunKey:     store.RunKey(subject.run.ID),
		JobKey:     store.JobKey(subject.job.Leg, subject.lease.ID),
		Lineage:    store.Lineage(subject.job.Leg),
		CacheReads: cacheAccess.Reads,
		CacheWrite: cacheAccess.Write,
	})
	if err != nil {
		return nil, fmt.Errorf("issue its token: %w", err)
	}
	return &t, nil
}
