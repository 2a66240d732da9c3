package scheduler

import (
	"baton/internal/base/mask"
	"baton/internal/engine/plan"
	"baton/internal/engine/result"
	"baton/internal/job"
	"baton/internal/protocol/rpc"
	tasks "baton/internal/protocol/task"
	"baton/internal/server/identity/secrets"
	"baton/internal/server/repos"
	"baton/internal/server/runs/store"
	"baton/internal/storage/cache"
	"baton/internal/storage/jobtoken"
	"baton/internal/workflow/expr"
	"baton/internal/workflow/schema"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

const maxTask = rpc.MaxMessage / 2

// assignment describes a lease's job to its runner.
func (c *change) assignment(l store.Lease) (*rpc.Assignment, error) {
	row, runErr := store.RunByID(c.ctx, c.tx, l.RunID)
	queued, jobErr := store.JobByID(c.ctx, c.tx, l.JobID)
	repository, err := repos.RepositoryByID(c.ctx, c.tx, l.RepositoryID)
	if err = cmp.Or(runErr, jobErr, err); err != nil {
		return nil, err
	}
	p, err := c.planOf(row)
	if err != nil {
		return nil, err
	}
	place := p.planner.Place(queued.Leg)
	location := place.Workflow.Location
	task := tasks.Task{
		JobID:    queued.ID,
		Origin:   repository.URL,
		Job:      place.Job.ID,
		Leg:      *place.Leg,
		Contexts: p.planner.Contexts(place),
		Workflow: tasks.Workflow{
			Repository: location.Repository,
			Ref:        location.Ref,
			Path:       location.Path,
			File:       p.bundle.Files[location.FileName()],
		},
		Resources:  p.policy.For(place.Job.ID, place.Leg.Labels).Resources,
		Signatures: p.policy.Signatures,
	}
	task.Resources.Memory = queued.Demand.Memory // which a retry may have raised
	if err := c.addValues(&task, repository, row, p.planner, place); err != nil {
		return nil, err
	}
	scopes := passScopes(row, task.Contexts.Get("github"), repository.DefaultRef())
	if task.LastPass, err = row.LastPass(c.ctx, c.tx, job.PassKey(row.Path, place), scopes); err != nil {
		return nil, err
	}
	if permissionsOf(repository, row, place)["id-token"] != "" {
		c.grantIdentity(&task, l, place)
	}
	access := cache.AccessOf(task.Contexts.Get("github"), place.CacheModes())
	task.CacheMode = access.Mode
	task.Token, err = c.Authority.Issue(jobtoken.Job{
		Repository: repository.Key(),
		RunNumber:  row.Number,
		RunKey:     store.RunKey(row.ID),
		JobKey:     store.JobKey(queued.Leg, l.ID),
		Lineage:    store.Lineage(queued.Leg),
		CacheReads: access.Reads,
		CacheWrite: access.Write,
	})
	encoded, encodeErr := json.Marshal(task)
	if len(encoded) > maxTask { // an answer that no runner could read would hold up all of its jobs
		encoded, encodeErr = json.Marshal(tasks.Task{
			JobID: task.JobID,
			Fault: &result.Fault{
				Cause:   result.CauseConfig,
				Advice:  "pass large data as artifacts",
				Message: fmt.Sprintf("The job's variables, secrets and the outputs that it needs are over %d MiB together", maxTask>>20),
			},
		})
	}
	return &rpc.Assignment{Lease: l.ID, Task: encoded}, cmp.Or(err, encodeErr)
}

// addValues gives a task the secrets that it can reference, and its environment's variables.
func (c *change) addValues(task *tasks.Task, repository repos.Repository, run store.Run, planner *plan.Planner, place *plan.Place) error {
	secretsOf := func(scopes ...secrets.Scope) (*expr.Object, error) {
		if run.Untrusted {
			scopes = nil
		}
		return c.Vault.Values(c.ctx, c.tx, secrets.Secrets, scopes...)
	}
	all, err := secretsOf(secrets.Around(repository.Name)...)
	if err != nil {
		return err
	}
	if _, stored := all.Lookup("GITHUB_TOKEN"); !stored && repository.ForgeID != 0 {
		if f, err := repos.ForgeByID(c.ctx, c.tx, repository.ForgeID); err != nil {
			return err
		} else if f.Kind == repos.GitHubApp {
			task.ForgeToken = &tasks.ForgeToken{StandIn: "ghs_" + rand.Text(), Secrets: expr.NewObject()}
			all.SetString("GITHUB_TOKEN", task.ForgeToken.StandIn)
			defer splitOffToken(task)
		}
	}
	passed, mistake := planner.Secrets(place, all)
	if mistake != nil {
		task.Fault = masked(plan.ConfigFault(mistake), all)
	}
	if name := place.Leg.Environment; name != "" {
		scope := secrets.Environment(repository.Name, name)
		own, secretsErr := secretsOf(scope)
		vars, varsErr := c.Vault.Values(c.ctx, c.tx, secrets.Variables, scope)
		passed = passed.Clone().Merge(own)
		err = cmp.Or(secretsErr, varsErr)
		task.Contexts.Set("vars", task.Contexts.Get("vars").Object().Clone().Merge(vars).Value())
	}
	task.Secrets = referenced(passed, place.Workflow.Env, place.Definition.Root)
	return err
}

func masked(fault *result.Fault, secrets *expr.Object) *result.Fault {
	var masker mask.Masker
	for _, secret := range job.Masks(secrets) {
		masker.Add(secret)
	}
	fault.Message = masker.String(fault.Message)
	fault.Advice = masker.String(fault.Advice)
	return fault
}

// referenced keeps the secrets that expressions in the nodes name, and those that the runner itself reads.
// An expression that reads `secrets` as a whole, or by a computed name, can reference them all.
func referenced(secrets *expr.Object, nodes ...*schema.Node) *expr.Object {
	names := []string{"GITHUB_TOKEN", "ACTIONS_STEP_DEBUG"}
	for _, node := range nodes {
		for expression := range node.Expressions() {
			for _, path := range expression.Expr.References() {
				switch {
				case !strings.EqualFold(path[0], "secrets"):
				case len(path) == 1 || path[1] == "*":
					return secrets
				default:
					names = append(names, strings.ToUpper(path[1]))
				}
			}
		}
	}
	kept := expr.NewObject()
	for name, value := range secrets.All() {
		if slices.Contains(names, strings.ToUpper(name)) {
			kept.Set(name, value)
		}
	}
	return kept
}
