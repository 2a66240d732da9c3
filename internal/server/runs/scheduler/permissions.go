package scheduler

import (
	"baton/internal/engine/plan"
	tasks "baton/internal/protocol/task"
	"baton/internal/server/identity/oidc"
	"baton/internal/server/repos"
	"baton/internal/server/runs/store"
	"baton/internal/workflow"
	"baton/internal/workflow/expr"
	"cmp"
	"context"
	"strings"
)

// permissionsOf returns what a job's tokens may do, by scope. A fork's job can only read, whatever its workflow says.
func permissionsOf(repository repos.Repository, run store.Run, place *plan.Place) map[string]string {
	fallback := workflow.RestrictedDefault()
	most := workflow.Write
	if repository.DefaultPermissions == workflow.Write.String() {
		fallback = workflow.PermissiveDefault()
	}
	if run.Untrusted {
		most = workflow.Read
	}
	return place.Permissions(fallback).Levels(most)
}

// Permissions returns those of a lease's job.
func (s *Scheduler) Permissions(ctx context.Context, repository repos.Repository, l store.Lease) (levels map[string]string, err error) {
	err = s.change(ctx, func(c *change) error {
		run, runErr := store.RunByID(ctx, c.tx, l.RunID)
		job, err := store.JobByID(ctx, c.tx, l.JobID)
		if err = cmp.Or(runErr, err); err != nil {
			return err
		}
		p, err := c.planOf(run)
		if err == nil {
			levels = permissionsOf(repository, run, p.planner.Place(job.Leg))
		}
		return err
	})
	return levels, err
}

// grantIdentity lets a task ask for identity tokens.
func (c *change) grantIdentity(task *tasks.Task, l store.Lease, place *plan.Place) {
	github := task.Contexts.Get("github")
	ref, commit := place.Workflow.Origin(github)
	task.IdentityToken = oidc.Grant(c.Vault, oidc.Job{
		ID:          l.JobID,
		Lease:       l.ID,
		Github:      github,
		Environment: place.Leg.Environment,
		WorkflowRef: ref,
		WorkflowSHA: commit,
	})
}

// splitOffToken moves the secrets that hold the stand-in for GITHUB_TOKEN to where a runner that knows nothing of it does not look.
func splitOffToken(task *tasks.Task) {
	plain := expr.NewObject()
	for name, value := range task.Secrets.All() {
		if strings.Contains(value.String(), task.ForgeToken.StandIn) {
			task.ForgeToken.Secrets.Set(name, value)
		} else {
			plain.Set(name, value)
		}
	}
	task.Secrets = plain
}
