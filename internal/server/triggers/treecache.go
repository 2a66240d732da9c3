package triggers

import (
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// The cache holds the trees of up to cachedTrees commits, within cachedMemory.
const (
	cachedTrees  = 64
	cachedMemory = 48 << 20
)

type treeKey struct {
	repositoryID int64
	commit       string
}

// treeCache keeps the trees that were used last. It is safe for concurrent use.
type treeCache struct {
	mu     sync.Mutex
	trees  *simplelru.LRU[treeKey, *tree]
	memory int64
}

func newTreeCache() *treeCache {
	c := &treeCache{}
	c.trees, _ = simplelru.NewLRU(cachedTrees, func(_ treeKey, t *tree) { c.memory -= t.memory() }) // It fails only for no size.
	return c
}

func (c *treeCache) get(key treeKey) (*tree, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.trees.Get(key)
}

func (c *treeCache) add(key treeKey, t *tree) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.trees.Remove(key)
	c.trees.Add(key, t)
	c.memory += t.memory()
	for c.memory > cachedMemory {
		c.trees.RemoveOldest()
	}
}
