package api

import (
	"baton/internal/base/usererr"
	"baton/internal/server/api/githubjson"
	"baton/internal/server/runs/store"
	"baton/internal/storage/artifact"
	"baton/internal/storage/cache"
	"baton/internal/storage/database"
	"cmp"
	"slices"
	"strings"
)

func (c *call) ownArtifacts() (filter database.Filter) {
	filter.Add("repository = ?", c.repository.Key())
	return filter
}

func (c *call) describeArtifact(a artifact.Artifact) (githubjson.Artifact, error) {
	run, err := c.runByID(store.RunOfKey(a.RunKey()))
	return c.site().Artifact(run, a), err
}

func (c *call) listArtifacts() error {
	filter := c.ownArtifacts()
	if c.r.PathValue("run") != "" {
		run, err := c.run()
		filter.Add("run_key = ?", store.RunKey(run.ID))
		if err != nil {
			return err
		}
	}
	if name := c.query("name"); name != "" {
		filter.Add("name = ?", name)
	}
	return list(c, "artifacts", func(page database.Page) ([]githubjson.Artifact, int, error) {
		found, total, err := c.Artifacts.Find(c.ctx, filter, page)
		shapes := each(found, func(a artifact.Artifact) githubjson.Artifact {
			described, describeErr := c.describeArtifact(a)
			err = cmp.Or(err, describeErr)
			return described
		})
		return shapes, total, err
	})
}

func (c *call) artifact() (artifact.Artifact, database.Filter, error) {
	id, idErr := c.id("artifact")
	filter := c.ownArtifacts()
	filter.Add("id = ?", id)
	found, _, err := c.Artifacts.Find(c.ctx, filter, database.Page{})
	a, err := database.First(found, cmp.Or(idErr, err), usererr.NotFound.Errorf("%s has no artifact %d", c.repository.Name, id))
	return a, filter, err
}

func (c *call) getArtifact() error {
	a, _, err := c.artifact()
	if err != nil {
		return err
	}
	return c.ok(c.describeArtifact(a))
}

func (c *call) redirectToArtifact() error {
	a, _, err := c.artifact()
	return c.redirect(a.Path(), err)
}

func (c *call) deleteArtifact() error {
	_, filter, err := c.artifact()
	if err != nil {
		return err
	}
	return c.done(c.Artifacts.Delete(c.ctx, filter))
}

// caches returns the repository's entries that are wanted and, if the query names a ref, belong to it.
func (c *call) caches(wanted func(cache.Entry) bool) ([]cache.Entry, error) {
	all, err := c.Caches.List(c.ctx, c.repository.Key())
	ref := c.query("ref")
	return slices.DeleteFunc(all, func(e cache.Entry) bool {
		return !wanted(e) || ref != "" && e.Scope != ref && e.Scope != "refs/heads/"+ref
	}), err
}

func (c *call) listCaches() error {
	order := map[string]func(cache.Entry) int64{
		"last_accessed_at": func(e cache.Entry) int64 { return e.Used.UnixMilli() },
		"created_at":       func(e cache.Entry) int64 { return e.Created.UnixMilli() },
		"size_in_bytes":    func(e cache.Entry) int64 { return e.Size },
	}[cmp.Or(c.query("sort"), "last_accessed_at")]
	direction := map[string]int{"": -1, "desc": -1, "asc": 1}[c.query("direction")]
	if order == nil || direction == 0 {
		return usererr.Invalid.Errorf("sort by created_at, last_accessed_at or size_in_bytes, in the direction asc or desc")
	}
	entries, err := c.caches(func(e cache.Entry) bool { return strings.HasPrefix(e.Key, c.query("key")) })
	slices.SortStableFunc(entries, func(a, b cache.Entry) int { return direction * cmp.Compare(order(a), order(b)) })
	return listAll(c, "actions_caches", entries, err, githubjson.CacheOf)
}

func (c *call) cacheUsage() error {
	entries, err := c.Caches.List(c.ctx, c.repository.Key())
	usage := githubjson.CacheUsage{FullName: c.repository.Name, Count: len(entries)}
	for _, e := range entries {
		usage.Size += e.Size
	}
	return c.ok(usage, err)
}

func (c *call) removeCaches(wanted func(cache.Entry) bool) ([]cache.Entry, error) {
	entries, err := c.caches(wanted)
	if _, err := database.First(entries, err, usererr.NotFound.Errorf("%s has no such cache entry", c.repository.Name)); err != nil {
		return nil, err
	}
	for _, e := range entries {
		err = cmp.Or(err, c.Caches.Delete(c.ctx, e.ID))
	}
	return entries, err
}

func (c *call) deleteCachesByKey() error {
	if c.query("key") == "" {
		return usererr.Invalid.Errorf("'key' is needed")
	}
	c.target += " (" + c.query("key") + ")"
	removed, err := c.removeCaches(func(e cache.Entry) bool { return e.Key == c.query("key") })
	return c.ok(map[string]any{"total_count": len(removed), "actions_caches": each(removed, githubjson.CacheOf)}, err)
}

func (c *call) deleteCache() error {
	id, err := c.id("cache")
	if err == nil {
		_, err = c.removeCaches(func(e cache.Entry) bool { return e.ID == id })
	}
	return c.done(err)
}
