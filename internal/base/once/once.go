// Package once does a piece of work once, and shares its result among all the callers that ask for it.
package once

import (
	"baton/internal/base/notify"
	"context"
	"maps"
	"sync"
	"time"
)

// failureMemory is how long a failure is remembered for its key. Jobs that start together
// then fail alike, and a job that starts much later does the work afresh.
const failureMemory = time.Minute

// Group remembers results by key. The zero value is ready.
type Group[K comparable, V any] struct {
	mu      sync.Mutex
	calls   map[K]*call[V]
	working sync.WaitGroup
}

// call is one execution of the work for a key. Its other fields may be read once done is closed.
type call[V any] struct {
	done  chan struct{}
	value V
	err   error
	ended time.Time
}

func (c *call[V]) expired() bool {
	return c.finished() && c.err != nil && time.Since(c.ended) > failureMemory
}

func (c *call[V]) finished() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// Do returns the result of work, which runs once for the key. Ending ctx ends only
// this caller's wait: the work goes on for the others.
func (g *Group[K, V]) Do(ctx context.Context, key K, work func() (V, error)) (V, error) {
	c := g.start(key, work)
	select {
	case <-c.done:
		return c.value, c.err
	case <-ctx.Done():
		var none V
		return none, context.Cause(ctx)
	}
}

// Start begins the work without waiting for it.
func (g *Group[K, V]) Start(key K, work func() (V, error)) { g.start(key, work) }

func (g *Group[K, V]) start(key K, work func() (V, error)) *call[V] {
	g.mu.Lock()
	defer g.mu.Unlock()
	if c := g.calls[key]; c != nil && !c.expired() {
		return c
	}
	if g.calls == nil {
		g.calls = map[K]*call[V]{}
	}
	c := &call[V]{done: make(chan struct{})}
	g.calls[key] = c
	g.working.Go(func() {
		defer close(c.done)
		c.err = notify.Contain(func() (err error) {
			c.value, err = work()
			return err
		})
		c.ended = time.Now()
	})
	return c
}

// Forget drops the results so far. Work that is under way is still shared.
func (g *Group[K, V]) Forget() {
	g.mu.Lock()
	defer g.mu.Unlock()
	maps.DeleteFunc(g.calls, func(_ K, c *call[V]) bool { return c.finished() })
}

// Wait returns when no work is under way.
func (g *Group[K, V]) Wait() { g.working.Wait() }
