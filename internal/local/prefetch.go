package local

import (
	"baton/internal/job"
	"baton/internal/source/actions"
	"baton/internal/source/project"
	"baton/internal/workflow"
	"baton/internal/workflow/action"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
)

// parallelFetches is how many actions Prefetch fetches at once.
const parallelFetches = 8

// Prefetched is one repository at one ref. Its JSON is stable.
type Prefetched struct {
	Uses   string `json:"uses"`
	Commit string `json:"commit,omitempty"`
	Error  string `json:"error,omitempty"`
}

// Prefetching is what came of a Prefetch.
type Prefetching struct {
	Repositories []Prefetched
	// NeedsNode says that some action is written in JavaScript.
	NeedsNode bool
	// Invalid is the error of the first workflow that could not be read. The other fields then cover the other workflows.
	Invalid error
}

// Prefetch fills the store with all that the workflows in the files use, to any depth.
func Prefetch(ctx context.Context, p *project.Project, files []string, store *actions.Store) Prefetching {
	f := &prefetcher{
		ctx:     ctx,
		root:    p.Root,
		store:   store,
		seen:    map[workflow.Reference]bool{},
		results: map[string]Prefetched{},
	}
	f.group.SetLimit(parallelFetches)

	var done Prefetching
	for _, file := range files {
		w, _, err := withRemote(ctx, p, store, new([]string)).Load(file)
		if err == nil {
			f.workflow(w)
		} else if done.Invalid == nil {
			done.Invalid = err
		}
	}
	_ = f.group.Wait() // Each failure is among the results.

	for _, uses := range slices.Sorted(maps.Keys(f.results)) {
		done.Repositories = append(done.Repositories, f.results[uses])
	}
	done.NeedsNode = f.needsNode
	return done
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

// workflow fetches what a workflow uses, and what those that it calls use.
func (f *prefetcher) workflow(w *workflow.Workflow) {
	for _, each := range w.WithCalled() {
		for _, j := range each.Jobs {
			if j.Call != nil && j.Call.Target.Place == workflow.InRepository {
				f.fetch(j.Call.Target)
			}
			f.steps(j.Steps, each.Location)
		}
	}
}

// steps fetches the actions that steps use. Holder is the file that has the steps.
func (f *prefetcher) steps(steps []*workflow.Step, holder workflow.Reference) {
	for step := range workflow.Flatten(steps) {
		ref := step.Uses.From(holder)
		if step.Kind != workflow.UsesStep || ref.Place == workflow.InImage || isBuiltInCheckout(step, ref) {
			continue
		}
		if !f.isNew(ref) {
			continue
		}
		started := f.group.TryGo(func() error {
			f.action(ref)
			return nil
		})
		if !started { // Waiting for a free place could deadlock, since the caller may hold one.
			f.action(ref)
		}
	}
}

// isBuiltInCheckout reports whether a step is a checkout without any input that may need the real action.
func isBuiltInCheckout(step *workflow.Step, ref workflow.Reference) bool {
	isGiven := func(input string) bool { return step.With.Get(input) != nil }
	return job.IsCheckout(ref) && !slices.ContainsFunc([]string{"repository", "ref", "github-server-url"}, isGiven)
}

// isNew reports true the first time that it is asked about an action.
func (f *prefetcher) isNew(ref workflow.Reference) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	seen := f.seen[ref]
	f.seen[ref] = true
	return !seen
}

// action fetches one action, and those that its steps use.
func (f *prefetcher) action(ref workflow.Reference) {
	root := f.root
	if ref.Place == workflow.InRepository {
		root = f.fetch(ref)
		if root == "" {
			return
		}
	}
	manifest, err := action.Load(os.DirFS(filepath.Join(root, ref.Path)), ref.FileName())
	if err != nil {
		return // A manifest that is missing or invalid is the run's to report.
	}
	if strings.HasPrefix(manifest.Using, "node") {
		f.mu.Lock()
		f.needsNode = true
		f.mu.Unlock()
	}
	f.steps(manifest.Steps, ref)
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
