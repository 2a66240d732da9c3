package scheduler

import (
	"baton/internal/base/weighed"
	"baton/internal/engine/plan"
	"baton/internal/engine/policy"
	"baton/internal/server/runs/store"
	"baton/internal/source/project"
	"baton/internal/workflow"
	"runtime/debug"
	"sync"
	"sync/atomic"
)

// bundle is the stored text of a workflow, with its parsed form.
type bundle struct {
	digest   string
	text     project.Bundle
	workflow *workflow.Workflow
	// size returns about how much memory the bundle takes.
	size func() int
}

func newBundle(digest string, text project.Bundle, parsed *workflow.Workflow) *bundle {
	measure := func() int {
		size := 0
		for _, file := range text.Files {
			size += len(file.Text)
		}
		for _, w := range parsed.WithCalled() {
			size += w.Root.Size()
		}
		return size
	}
	return &bundle{digest: digest, text: text, workflow: parsed, size: sync.OnceValue(measure)}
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
	// continuity is that of the database at the time.
	continuity int64
}

// standsFor gives the plan the stamp of a run. It returns the function to call once that is known to be committed.
func (l *livePlan) standsFor(run store.Run, continuity int64) (confirm func()) {
	committed := new(atomic.Bool)
	l.attempt = run.Attempt
	l.stamp = run.Plan
	l.committed = committed
	l.continuity = continuity
	return func() { committed.Store(true) }
}

// precedes reports whether the plan is an earlier state of a run's, and so lacks only the parts that have changed since.
func (l *livePlan) precedes(run store.Run, continuity int64) bool {
	wasStored := l.committed.Load() && l.continuity == continuity && l.stamp.Version > 0
	return wasStored && l.attempt == run.Attempt && l.stamp.Version < run.Plan.Version
}

// planCache spares each change the parsing of its run's workflow and state. It is bounded by the memory that those take.
type planCache struct {
	entries *weighed.Cache[cacheKey, cacheEntry]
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

// newPlanCache returns a cache that takes a third of the memory which the process is to keep to, within reason.
func newPlanCache() planCache {
	const least, most = plan.Budget, 8 * plan.Budget
	budget := min(max(debug.SetMemoryLimit(-1)/3, least), most)
	return planCache{entries: weighed.New[cacheKey](budget, func(entry cacheEntry) int64 { return int64(entry.size) })}
}

// plan returns the plan of a run, or nil. It may be out of date.
func (p planCache) plan(runID int64) *livePlan {
	entry, _ := p.entries.Get(cacheKey{runID: runID})
	return entry.live
}

// keep remembers a plan. Its bundle counts as used with it, so that the two leave the cache together.
func (p planCache) keep(runID int64, live *livePlan) {
	p.share(live.bundle)
	p.entries.Put(cacheKey{runID: runID}, cacheEntry{live: live, size: live.planner.Memory() + len(live.policyText)})
}

func (p planCache) forget(runID int64) { p.entries.Remove(cacheKey{runID: runID}) }

// bundle returns the bundle that has a digest, or nil.
func (p planCache) bundle(digest string) *bundle {
	entry, _ := p.entries.Get(cacheKey{digest: digest})
	return entry.bundle
}

// share returns the cache's own copy of a bundle, which is the given one if it had none.
func (p planCache) share(b *bundle) *bundle {
	if known := p.bundle(b.digest); known != nil {
		return known
	}
	p.entries.Put(cacheKey{digest: b.digest}, cacheEntry{bundle: b, size: b.size()})
	return b
}
