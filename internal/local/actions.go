package local

import (
	"baton/internal/engine/result"
	"baton/internal/job"
	"baton/internal/source/actions"
	"baton/internal/source/git"
	"baton/internal/source/project"
	"baton/internal/workflow"
	"baton/internal/workflow/action"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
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
	return job.Fetched{Dir: checkout.Dir, Commit: checkout.Commit}, err
}

// callsElsewhere reports whether the jobs with these ids, or with none all, depend on a workflow that is not loaded.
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
			} else if err != nil {
				return workflow.File{}, err
			}
			if fetched.Notice != "" && !slices.Contains(*notices, fetched.Notice) {
				*notices = append(*notices, fetched.Notice)
			}
			return project.ReadCalled(fetched.Dir, fetched.Commit, ref)
		},
	}
}

// Prefetched is one repository at one ref. Its JSON is stable.
type Prefetched struct {
	Uses   string `json:"uses"`
	Commit string `json:"commit,omitempty"`
	Error  string `json:"error,omitempty"`
}

// Prefetch fills the store with all that the workflows in the files use, to any depth, and
// reports whether any of it is a JavaScript action. Its error is for a workflow that cannot be read, and
// the results then cover the others.
func Prefetch(ctx context.Context, p *project.Project, files []string, store *actions.Store) (all []Prefetched, needsNode bool, err error) {
	f := &prefetcher{
		ctx:     ctx,
		root:    p.Root,
		store:   store,
		seen:    map[workflow.Reference]bool{},
		results: map[string]Prefetched{},
	}
	f.group.SetLimit(8)
	for _, file := range files {
		w, _, loadErr := withRemote(ctx, p, store, new([]string)).Load(file)
		err = cmp.Or(err, loadErr)
		if loadErr != nil {
			continue
		}
		for _, each := range w.WithCalled() {
			for _, j := range each.Jobs {
				if j.Call != nil && j.Call.Target.Place == workflow.InRepository {
					f.fetch(j.Call.Target)
				}
				f.steps(j.Steps, each.Location)
			}
		}
	}
	_ = f.group.Wait() // each failure is among the results
	for _, each := range f.results {
		all = append(all, each)
	}
	slices.SortFunc(all, func(a, b Prefetched) int { return strings.Compare(a.Uses, b.Uses) })
	return all, f.needsNode, err
}

type prefetcher struct {
	ctx   context.Context
	root  string
	store *actions.Store
	group errgroup.Group

	mu        sync.Mutex
	seen      map[workflow.Reference]bool
	results   map[string]Prefetched
	needsNode bool
}

func (f *prefetcher) steps(steps []*workflow.Step, holder workflow.Reference) {
	for step := range workflow.Flatten(steps) {
		ref := step.Uses.From(holder)
		// Without these inputs the built-in checkout serves.
		builtIn := job.IsCheckout(ref) && cmp.Or(step.With.Get("repository"), step.With.Get("ref"), step.With.Get("github-server-url")) == nil
		if step.Kind != workflow.UsesStep || ref.Place == workflow.InImage || builtIn {
			continue
		}
		f.mu.Lock()
		seen := f.seen[ref]
		f.seen[ref] = true
		f.mu.Unlock()
		if visit := func() error {
			f.action(ref)
			return nil
		}; !seen && !f.group.TryGo(visit) {
			f.action(ref)
		}
	}
}

func (f *prefetcher) action(ref workflow.Reference) {
	root := f.root
	if ref.Place == workflow.InRepository {
		root = f.fetch(ref)
		if root == "" {
			return
		}
	}
	// A manifest that is missing or invalid is the run's to report.
	if manifest, err := action.Load(os.DirFS(filepath.Join(root, ref.Path)), ref.FileName()); err == nil {
		f.mu.Lock()
		f.needsNode = f.needsNode || strings.HasPrefix(manifest.Using, "node")
		f.mu.Unlock()
		f.steps(manifest.Steps, ref)
	}
}

// fetch returns the repository's folder, or "" after a failure.
func (f *prefetcher) fetch(ref workflow.Reference) string {
	fetched, err := f.store.Fetch(f.ctx, ref)
	entry := Prefetched{Uses: fmt.Sprintf("%s@%s", ref.Repository, ref.Ref), Commit: fetched.Commit}
	if err != nil {
		entry.Commit = ""
		entry.Error = err.Error()
		fetched.Dir = ""
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.results[entry.Uses] = entry
	return fetched.Dir
}
