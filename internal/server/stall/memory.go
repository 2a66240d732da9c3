package stall

import (
	"context"
	"maps"
	"slices"
	"time"
)

const (
	// baseSize is what any exchange is taken to hold besides its data: its buffers, its stack and the kernel's queue.
	baseSize = 256 << 10
	// While more than softBudget waits for peers, those that have made no progress for shortTimeout are dropped.
	softBudget   = 48 << 20
	shortTimeout = 5 * time.Second
	// While more than hardBudget waits in large exchanges, those that have waited longest are dropped at once.
	hardBudget = 96 << 20
	// largeSize is the least memory that makes an exchange large.
	largeSize = 512 << 10
	// weighInterval is the least time between two sums of what waits, unless a large exchange begins to wait.
	weighInterval = 100 * time.Millisecond
)

// wait is a read or a write that is under way.
type wait struct {
	direction direction
	since     time.Time
	size      int64
}

// holding is memory that an exchange keeps in use. Others may hold the same.
type holding struct {
	what any
	size int64
}

// Hold says that a request's handler keeps something of some size in memory until it returns.
// What is a pointer. If several requests hold the same, it counts once.
func Hold(ctx context.Context, what any, size int64) {
	e, isWatched := ctx.Value(exchangeKey{}).(*exchange)
	if !isWatched {
		return
	}
	e.guard.mu.Lock()
	defer e.guard.mu.Unlock()
	e.held = append(e.held, holding{what: what, size: size})
}

func (e *exchange) isLarge(w wait) bool {
	return w.size >= largeSize || slices.ContainsFunc(e.held, func(h holding) bool { return h.size >= largeSize })
}

// enter records a wait. It reports false if the exchange has been dropped.
func (g *Guard) enter(e *exchange, w wait) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if e.dropped {
		return false
	}
	g.waiting[e] = w
	if e.isLarge(w) || w.since.Sub(g.weighed) >= weighInterval {
		g.weighed = w.since
		g.shed(w.since)
	}
	return true
}

func (g *Guard) leave(e *exchange) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.waiting, e)
}

// shed drops the exchanges that do not fit in the budgets. Those with the latest progress are fitted in first.
// The caller holds the lock, so none of their handlers can return meanwhile.
func (g *Guard) shed(now time.Time) {
	if len(g.waiting) < 2 {
		return
	}
	latestFirst := slices.SortedFunc(maps.Keys(g.waiting), func(a, b *exchange) int {
		return g.waiting[b].since.Compare(g.waiting[a].since)
	})
	var total, inLarge int64
	counted := map[any]bool{}
	for i, e := range latestFirst {
		w := g.waiting[e]
		size := baseSize + w.size
		for _, h := range e.held {
			if !counted[h.what] {
				size += h.size
			}
		}

		isStalled := total+size > softBudget && now.Sub(w.since) >= shortTimeout
		isTooMuch := e.isLarge(w) && inLarge+size > hardBudget
		if i > 0 && (isStalled || isTooMuch) {
			e.dropped = true
			e.setDeadline(w.direction, longAgo())
			delete(g.waiting, e)
			continue
		}

		total += size
		if e.isLarge(w) {
			inLarge += size
		}
		for _, h := range e.held {
			counted[h.what] = true
		}
	}
}
