package actions

import (
	"baton/internal/source/quota"
	"path/filepath"
	"slices"
	"time"
)

// grace is how long a commit's files stay after a use. A job copies them at once, so this covers other processes' jobs.
const grace = time.Hour

// Trim removes the commits that were unused longest, until the store fits its quota, and what killed downloads have left.
// The others are more paths that count toward that quota. Needed, if set, reports whether a commit must stay.
func (s *Store) Trim(others []string, needed func(commit string) bool) error {
	paths := slices.Concat(s.entries(), others)
	if s.Quota == 0 || s.Offline { // Offline, nothing could be fetched again.
		return quota.RemoveUnfinished(paths)
	}
	return quota.Trim(paths, quota.Rule{
		Bytes:  s.Quota,
		Grace:  grace,
		Needed: func(dir string) bool { return needed != nil && needed(filepath.Base(dir)) },
	})
}

// Tidy is Trim for the end of a local run. It saves the time of measuring a store that has not grown.
func (s *Store) Tidy() error {
	if s.grown.Load() {
		return s.Trim(nil, nil)
	}
	return quota.RemoveUnfinished(s.entries())
}

// entries returns the folders of all commits, and the temporary files beside them.
func (s *Store) entries() []string {
	return slices.DeleteFunc(quota.Find(s.Dir, "*/*/*/*"), func(path string) bool { return filepath.Base(path) == "refs" })
}
