// Package weighed is a cache whose values together have a bounded size in bytes.
package weighed

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// Cache drops its least recently used values to stay within its budget, but always keeps the newest.
// It is safe for concurrent use.
type Cache[K comparable, V any] struct {
	budget int64
	weigh  func(V) int64

	mu     sync.Mutex
	values *simplelru.LRU[K, V]
	total  int64
}

// New returns an empty cache. A value's weight must not change.
func New[K comparable, V any](budget int64, weigh func(V) int64) *Cache[K, V] {
	c := &Cache[K, V]{budget: budget, weigh: weigh}
	c.values, _ = simplelru.NewLRU(math.MaxInt, func(_ K, value V) { c.total -= weigh(value) }) // It fails for a size below 1.
	return c
}

// Get returns the value of a key, and reports whether there is one.
func (c *Cache[K, V]) Get(key K) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.values.Get(key)
}

// Put sets the value of a key.
func (c *Cache[K, V]) Put(key K, value V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.values.Remove(key)
	c.values.Add(key, value)
	c.total += c.weigh(value)
	for c.total > c.budget && c.values.Len() > 1 {
		c.values.RemoveOldest()
	}
}

// Remove drops the value of a key, if there is one.
func (c *Cache[K, V]) Remove(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.values.Remove(key)
}
