package scheduler

import (
	"baton/internal/protocol/task"
	"baton/internal/server/identity/oidc"
	"baton/internal/workflow"
)

// permissions returns what a job's tokens may do, by scope. A fork's job can only read, whatever its workflow says.
func (l leased) permissions() map[string]string {
	fallback := workflow.RestrictedDefault()
	if l.repository.DefaultPermissions == workflow.Write.String() {
		fallback = workflow.PermissiveDefault()
	}
	most := workflow.Write
	if l.run.Untrusted {
		most = workflow.Read
	}
	return l.place.Permissions(fallback).Levels(most)
}

// grantIdentity lets a task ask for OpenID Connect tokens.
func (c *change) grantIdentity(t *task.Task, subject leased) {
	github := t.Contexts.Get("github")
	ref, commit := subject.place.Workflow.Origin(github)
	t.IdentityToken = oidc.Grant(c.s.vault, oidc.Job{
		ID:          subject.job.ID,
		Lease:       subject.lease.ID,
		Github:      github,
		Environment: subject.place.Leg.Environment,
		WorkflowRef: ref,
		WorkflowSHA: commit,
	})
}
