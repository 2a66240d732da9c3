package api

import (
	"baton/internal/base/usererr"
	"baton/internal/server/api/githubjson"
	"baton/internal/storage/cache"
	"cmp"
	"context"
	"slices"
	"strings"
)

// Caches holds what actions/cache has saved.
type Caches interface {
	List(ctx context.Context, repository string) ([]cache.Entry, error)
	Delete(ctx context.Context, id int64) error
}

// cachesOf returns the repository's entries that are wanted. If the query names a ref, they must also belong to that.
func (a *API) cachesOf(c *call, wanted func(cache.Entry) bool) ([]cache.Entry, error) {
	all, err := a.Caches.List(c.ctx, c.repository.Key())
	if err != nil {
		return nil, err
	}
	ref := c.query("ref")
	var entries []cache.Entry
	for _, e := range all {
		belongsToRef := ref == "" || e.Scope == ref || e.Scope == "refs/heads/"+ref
		if belongsToRef && wanted(e) {
			entries = append(entries, e)
		}
	}
	return entries, nil
}

// cacheOrder returns the comparison for GitHub's parameters sort and direction.
func cacheOrder(by, direction string) (func(a, b cache.Entry) int, error) {
	invalid := usererr.Invalid.Errorf("sort by created_at, last_accessed_at or size_in_bytes, in the direction asc or desc")
	var ascending func(a, b cache.Entry) int
	switch by {
	case "", "last_accessed_at":
		ascending = func(a, b cache.Entry) int { return a.Used.Compare(b.Used.Time) }
	case "created_at":
		ascending = func(a, b cache.Entry) int { return a.Created.Compare(b.Created.Time) }
	case "size_in_bytes":
		ascending = func(a, b cache.Entry) int { return cmp.Compare(a.Size, b.Size) }
	default:
		return nil, invalid
	}

	switch direction {
	case "asc":
		return ascending, nil
	case "", "desc":
		return func(a, b cache.Entry) int { return ascending(b, a) }, nil
	default:
		return nil, invalid
	}
}

func (a *API) listCaches(c *call) error {
	order, err := cacheOrder(c.query("sort"), c.query("direction"))
	if err != nil {
		return err
	}
	prefix := c.query("key")
	entries, err := a.cachesOf(c, func(e cache.Entry) bool { return strings.HasPrefix(e.Key, prefix) })
	if err != nil {
		return err
	}
	slices.SortStableFunc(entries, order)
	return replyWithList(c, "actions_caches", describeEach(entries, githubjson.CacheOf))
}

func (a *API) getCacheUsage(c *call) error {
	entries, err := a.Caches.List(c.ctx, c.repository.Key())
	if err != nil {
		return err
	}
	usage := githubjson.CacheUsage{FullName: c.repository.Name, Count: len(entries)}
	for _, e := range entries {
		usage.Size += e.Size
	}
	return c.ok(usage)
}

// removeCaches deletes the entries that cachesOf returns, of which there must be some.
func (a *API) removeCaches(c *call, wanted func(cache.Entry) bool) ([]cache.Entry, error) {
	entries, err := a.cachesOf(c, wanted)
	if err != nil {
		return nil, err
	}
	if len(entries) == 0 {
		return nil, usererr.NotFound.Errorf("%s has no such cache entry", c.repository.Name)
	}
	for _, e := range entries {
		if err := a.Caches.Delete(c.ctx, e.ID); err != nil {
			return nil, err
		}
	}
	return entries, nil
}

func (a *API) deleteCachesByKey(c *call) error {
	key := c.query("key")
	if key == "" {
		return usererr.Invalid.Errorf("'key' is needed")
	}
	c.target += " (" + key + ")"
	removed, err := a.removeCaches(c, func(e cache.Entry) bool { return e.Key == key })
	if err != nil {
		return err
	}
	return c.ok(map[string]any{"total_count": len(removed), "actions_caches": describeEach(removed, githubjson.CacheOf)})
}

func (a *API) deleteCache(c *call) error {
	id, err := c.id("cache")
	if err != nil {
		return err
	}
	if _, err := a.removeCaches(c, func(e cache.Entry) bool { return e.ID == id }); err != nil {
		return err
	}
	return c.noContent()
}
