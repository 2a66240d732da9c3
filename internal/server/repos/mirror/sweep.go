package mirror

import (
	"baton/internal/base/notify"
	"baton/internal/base/usererr"
	"baton/internal/server/repos"
	"baton/internal/server/runs/store"
	"baton/internal/source/git"
	"baton/internal/source/quota"
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// abandonedAfter is how long a mirror without a repository stays. A repository is stored only after its first fetch.
const abandonedAfter = 24 * time.Hour

// Run keeps the store within its bounds, and shares its commits with other servers, until ctx ends.
func (s *Store) Run(ctx context.Context, loops *notify.Loops) {
	var running sync.WaitGroup
	running.Go(func() {
		loops.Run(ctx, notify.Loop{What: "tidying mirrors and actions", Interval: time.Hour, Work: s.Sweep, Lengthy: true})
	})
	running.Go(func() {
		loops.Run(ctx, notify.Loop{What: "sharing commits", Interval: time.Minute, Work: s.ShareRecent, Lengthy: true})
	})
	running.Wait()
}

// Sweep removes what killed fetches have left, the actions beyond their quota, and the commits that nothing needs.
// It logs the failure of one repository, and goes on.
func (s *Store) Sweep(ctx context.Context) error {
	// What takes no time and can free a full disk comes first.
	mirrors := quota.Find(filepath.Join(s.dir, Folder), "*.git")
	for _, dir := range mirrors {
		git.Mirror(dir).Tidy()
	}
	pinned, err := store.CommitsPinnedByUnfinishedRuns(ctx, s.db)
	if err != nil {
		return err
	}
	exports := quota.Find(filepath.Join(s.dir, exportsFolder), "*/*")
	if err := s.actions.Trim(exports, func(commit string) bool { return slices.Contains(pinned, commit) }); err != nil {
		s.log.Warn("removing unused actions failed", "error", err)
	}

	for _, dir := range mirrors {
		id, err := strconv.ParseInt(strings.TrimSuffix(filepath.Base(dir), ".git"), 10, 64)
		if err != nil {
			continue
		}
		repository, err := repos.RepositoryByID(ctx, s.db, id)
		switch {
		case usererr.KindOf(err) == usererr.NotFound:
			repository.Name = filepath.Base(dir)
			err = s.removeAbandoned(id)
		case err != nil:
			return err
		default:
			err = notify.Contain(func() error { return s.sweepRepository(ctx, repository) })
		}
		if err != nil && ctx.Err() == nil {
			s.log.Warn("tidying a mirror failed", "repository", repository.Name, "error", err)
		}
	}
	return nil
}

// removeAbandoned removes the copies of a repository that was removed through another server, or never added in full.
func (s *Store) removeAbandoned(repositoryID int64) error {
	info, err := os.Stat(string(s.Of(repositoryID)))
	if err != nil || time.Since(info.ModTime()) < abandonedAfter {
		return err
	}
	return s.Remove(repositoryID)
}

func (s *Store) sweepRepository(ctx context.Context, repository repos.Repository) error {
	ctx, stop := context.WithTimeout(ctx, fetchTimeout)
	defer stop()
	needed := func() ([]string, error) {
		commits, err := store.CommitsInUse(ctx, s.db, repository.ID, repository.Name)
		if err != nil {
			return nil, err
		}
		tips, err := repository.Refs(ctx, s.db)
		return slices.AppendSeq(commits, maps.Values(tips)), err
	}
	if err := s.dropGenerations(ctx, repository.ID, needed); err != nil {
		return err
	}
	if mirror := s.Of(repository.ID); mirror.IsDueForCompacting() {
		return mirror.Compact(ctx, needed)
	}
	return nil
}
