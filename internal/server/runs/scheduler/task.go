package scheduler

import (
	"baton/internal/engine/plan"
	"baton/internal/protocol/task"
	"baton/internal/server/repos"
	"baton/internal/server/runs/store"
	"baton/internal/storage/cache"
	"baton/internal/storage/jobtoken"
	"context"
	"fmt"
)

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
		live, err := store.LeaseIsLive(ctx, c.tx, l.ID)
		if err != nil {
			return err
		}
		if !live {
			return fmt.Errorf("lease %d: %w", l.ID, ErrOver)
		}
		subject, err := c.surroundings(l, repository)
		if err != nil {
			return err
		}
		levels = subject.permissions()
		return nil
	})
	return levels, err
}

// describe returns the task of a lease's job. Nothing that it refers to changes afterwards.
func (c *change) describe(l store.Lease) (*task.Task, error) {
	var described *task.Task
	err := c.about(l.RunID, func() error {
		repository, err := repos.RepositoryByID(c.ctx, c.tx, l.RepositoryID)
		if err != nil {
			return err
		}
		subject, err := c.surroundings(l, repository)
		if err != nil {
			return err
		}
		described, err = c.taskOf(subject)
		return err
	})
	return described, err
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
