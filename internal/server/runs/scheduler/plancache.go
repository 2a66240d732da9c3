package scheduler

import (
	"baton/internal/engine/plan"
	"baton/internal/engine/policy"
	"baton/internal/server/runs/store"
	"baton/internal/source/project"
	"baton/internal/workflow"
	"math"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// bundle is the stored text of a workflow, with its parsed form.
type bundle struct {
	digest   string
	text     project.Bundle
	workflow *workflow.Workflow
}

func (b *bundle) size() int {
	size := 0
	for _, file := range b.text.Files {
		size += len(file.Text)
	}
	for _, parsed := range b.workflow.WithCalled() {
		size += parsed.Root.Size()
	}
	return size
}

// livePlan is a run's planner in memory. Once it is in the cache, it is used only within a transaction.
type livePlan struct {
	planner    *plan.Planner
	bundle     *bundle
	policyText string
	policy     policy.Policy

	// The planner is that of one attempt as of one stamp.
	attempt int
	stamp   store.PlanStamp
	// committed becomes true when the database is known to have had that stamp.
	committed *atomic.Bool
}

// standsFor gives the plan the stamp of a run. It returns the function to call once that is known to be committed.
func (l *livePlan) standsFor(run store.Run) (confirm func()) {
	committed := new(atomic.Bool)
	l.attempt = run.Attempt
	l.stamp = run.Plan
	l.committed = committed
	return func() { committed.Store(true) }
}

// precedes reports whether the plan is an earlier state of a run's, and so lacks only the parts that have changed since.
func (l *livePlan) precedes(run store.Run) bool {
	return l.committed.Load() && l.attempt == run.Attempt && l.stamp.Version > 0 && l.stamp.Version <= run.Plan.Version
}

// planCache spares each change the parsing of its run's workflow and state. It is bounded by the memory that those take.
type planCache struct {
	mu          sync.Mutex
	entries     *simplelru.LRU[cacheKey, cacheEntry]
	size, limit int
}

// cacheKey names either a run's plan or a bundle.
type cacheKey struct {
	runID  int64
	digest string
}

type cacheEntry struct {
	live   *livePlan
	bundle *bundle
	size   int
}

// cacheLimit is a third of the memory that the process is to keep to, within reason.
func cacheLimit() int {
	const least, most = plan.Budget, 8 * plan.Budget
	return int(min(max(debug.SetMemoryLimit(-1)/3, least), most))
}

func newPlanCache(limit int) *planCache {
	p := &planCache{limit: limit}
	// This fails only for a count below 1.
	p.entries, _ = simplelru.NewLRU(math.MaxInt, func(_ cacheKey, evicted cacheEntry) { p.size -= evicted.size })
	return p
}

func (p *planCache) get(key cacheKey) cacheEntry {
	p.mu.Lock()
	defer p.mu.Unlock()
	entry, _ := p.entries.Get(key)
	return entry
}

func (p *planCache) put(key cacheKey, entry cacheEntry) {
	const planWithItsBundle = 2
	p.mu.Lock()
	defer p.mu.Unlock()
	p.entries.Remove(key)
	p.entries.Add(key, entry)
	p.size += entry.size
	for p.size > p.limit && p.entries.Len() > planWithItsBundle {
		p.entries.RemoveOldest()
	}
}

// plan returns the plan of a run, or nil. It may be out of date.
func (p *planCache) plan(runID int64) *livePlan { return p.get(cacheKey{runID: runID}).live }

// keep remembers a plan. Its bundle counts as used later, and so stays for as long as the plan does.
func (p *planCache) keep(runID int64, live *livePlan) {
	p.share(live.bundle)
	p.put(cacheKey{runID: runID}, cacheEntry{live: live, size: live.planner.Size() + len(live.policyText)})
	p.share(live.bundle)
}

func (p *planCache) forget(runID int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.entries.Remove(cacheKey{runID: runID})
}

// bundle returns the bundle that has a digest, or nil.
func (p *planCache) bundle(digest string) *bundle { return p.get(cacheKey{digest: digest}).bundle }

// share returns the cache's own copy of a bundle, which is the given one if it had none.
func (p *planCache) share(b *bundle) *bundle {
	if known := p.bundle(b.digest); known != nil {
		return known
	}
	p.put(cacheKey{digest: b.digest}, cacheEntry{bundle: b, size: b.size()})
	return b
}
