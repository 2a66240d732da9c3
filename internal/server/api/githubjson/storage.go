package githubjson

import (
	"baton/internal/server/runs/store"
	"baton/internal/storage/artifact"
	"baton/internal/storage/cache"
	"time"
)

// Artifact is an artifact in GitHub's JSON.
type Artifact struct {
	ID          int64       `json:"id"`
	Name        string      `json:"name"`
	Size        int64       `json:"size_in_bytes"`
	Digest      string      `json:"digest"`
	Expired     bool        `json:"expired"`
	Created     *time.Time  `json:"created_at"`
	Updated     *time.Time  `json:"updated_at"`
	Expires     *time.Time  `json:"expires_at"`
	URL         string      `json:"url"`
	DownloadURL string      `json:"archive_download_url"`
	Run         ArtifactRun `json:"workflow_run"`
}

// ArtifactRun is the run that made an artifact.
type ArtifactRun struct {
	ID           int64  `json:"id"`
	RepositoryID int64  `json:"repository_id"`
	HeadBranch   string `json:"head_branch"`
	HeadSHA      string `json:"head_sha"`
}

// Artifact describes one of a run's artifacts.
func (s Site) Artifact(r store.Run, a artifact.Artifact) Artifact {
	url := s.api(r.Repository, "/actions/artifacts/%d", a.ID)
	return Artifact{
		ID:          a.ID,
		Name:        a.Name,
		Size:        a.Size,
		Digest:      a.Digest,
		Created:     stored(a.Created),
		Updated:     stored(a.Created),
		Expires:     stored(a.Expires),
		URL:         url,
		DownloadURL: url + "/zip",
		Run:         ArtifactRun{ID: r.ID, RepositoryID: r.RepositoryID, HeadBranch: r.Branch(), HeadSHA: r.HeadSHA()},
	}
}

// Cache is a cache entry in GitHub's JSON.
type Cache struct {
	ID      int64      `json:"id"`
	Ref     string     `json:"ref"`
	Key     string     `json:"key"`
	Version string     `json:"version"`
	Size    int64      `json:"size_in_bytes"`
	Created *time.Time `json:"created_at"`
	Used    *time.Time `json:"last_accessed_at"`
}

// CacheOf describes an entry.
func CacheOf(e cache.Entry) Cache {
	return Cache{
		ID:      e.ID,
		Ref:     e.Scope,
		Key:     e.Key,
		Version: e.Version,
		Size:    e.Size,
		Created: stored(e.Created),
		Used:    stored(e.Used),
	}
}

// CacheUsage is how much a repository's cache entries hold, in GitHub's JSON.
type CacheUsage struct {
	FullName string `json:"full_name"`
	Size     int64  `json:"active_caches_size_in_bytes"`
	Count    int    `json:"active_caches_count"`
}
