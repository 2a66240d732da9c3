package local

import (
	"baton/internal/engine/result"
	"baton/internal/job"
	"baton/internal/source/actions"
	"baton/internal/source/git"
	"baton/internal/source/project"
	"baton/internal/workflow"
	"context"
	"errors"
	"slices"
)

// localActions serves the run's own repository from its snapshot, and others from the store.
type localActions struct {
	snapshot *git.Snapshot
	store    *actions.Store
}

func (a localActions) Fetch(ctx context.Context, ref workflow.Reference) (job.Fetched, error) {
	if ref.Place == workflow.InRepository {
		return a.store.Fetch(ctx, ref)
	}
	checkout, err := a.snapshot.Checkout(ctx, job.CheckoutRequest{})
	if err != nil {
		return job.Fetched{}, err
	}
	return job.Fetched{Dir: checkout.Dir, Commit: checkout.Commit}, nil
}

// callsElsewhere reports whether the jobs with these ids depend on a workflow that is not loaded. No ids means all jobs.
func callsElsewhere(w *workflow.Workflow, ids []string) bool {
	wanted := map[*workflow.Job]bool{}
	for _, id := range ids {
		wanted[w.Job(id)] = true
	}
	unloaded := func(j *workflow.Job) bool { return j.Call != nil && j.Call.Workflow == nil }
	holdsUnloaded := func(each *workflow.Workflow) bool { return slices.ContainsFunc(each.Jobs, unloaded) }
	for _, i := range slices.Backward(w.Order) {
		j := w.Jobs[i]
		if len(ids) > 0 && !wanted[j] {
			continue
		}
		if unloaded(j) || j.Call != nil && slices.ContainsFunc(j.Call.Workflow.WithCalled(), holdsUnloaded) {
			return true
		}
		for _, need := range j.Needs {
			wanted[w.Job(need.Text())] = true
		}
	}
	return false
}

// withRemote returns the project with other repositories in reach. A workflow that the network
// withholds fails only the jobs that call it.
func withRemote(ctx context.Context, p *project.Project, store *actions.Store, notices *[]string) *project.Project {
	return &project.Project{
		Root: p.Root,
		Remote: func(ref workflow.Reference) (workflow.File, error) {
			fetched, err := store.Fetch(ctx, ref)
			if fault, ok := errors.AsType[*result.Fault](err); ok {
				return workflow.File{}, errors.Join(fault, workflow.ErrUnavailable)
			}
			if err != nil {
				return workflow.File{}, err
			}
			if fetched.Notice != "" && !slices.Contains(*notices, fetched.Notice) {
				*notices = append(*notices, fetched.Notice)
			}
			return project.ReadCalled(fetched.Dir, fetched.Commit, ref)
		},
	}
}
