package store

import (
	"baton/internal/source/git"
	"baton/internal/storage/database"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// CommitsInUse returns the commits of a repository that its stored runs are about, or that any stored run has as an action.
func CommitsInUse(ctx context.Context, q database.Querier, repositoryID int64, name string) ([]string, error) {
	type row struct {
		id   int64
		head git.Commit
		pull *Pull
	}
	fields := func(r *row) []any { return []any{&r.id, database.JSON(&r.head), database.JSON(&r.pull)} }
	const query = `SELECT id, head, pull FROM runs WHERE repository_id = $1 AND id > $2 ORDER BY id LIMIT 500`
	commits := map[string]bool{}
	for after := int64(0); ; {
		page, err := database.Rows(ctx, q, fields, query, repositoryID, after)
		if err != nil {
			return nil, fmt.Errorf("read the commits of the runs of %s: %w", name, err)
		}
		if len(page) == 0 {
			break
		}
		for _, run := range page {
			after = run.id
			commits[run.head.ID] = true
			if run.pull != nil {
				commits[run.pull.HeadSHA] = true
				commits[run.pull.BaseSHA] = true
			}
		}
	}

	const selectPinned = `SELECT DISTINCT commit_id FROM pins WHERE repository = $1`
	pinned, err := database.Column[string](ctx, q, selectPinned, strings.ToLower(name))
	if err != nil {
		return nil, fmt.Errorf("read the commits of %s that are used as actions: %w", name, err)
	}
	return slices.AppendSeq(pinned, maps.Keys(commits)), nil
}

// RunCommit is the commit that a run checks out.
type RunCommit struct {
	RunID, RepositoryID int64
	Commit              git.Commit
}

// RecentRunCommits returns the commits of the newest runs that have not ended, or that have ended since a moment.
func RecentRunCommits(ctx context.Context, q database.Querier, since database.Time) ([]RunCommit, error) {
	fields := func(r *RunCommit) []any { return []any{&r.RunID, &r.RepositoryID, database.JSON(&r.Commit)} }
	found, err := database.Rows(ctx, q, fields, `
		SELECT id, repository_id, head FROM runs WHERE status < $1 OR status > $1 OR (status = $1 AND updated_at > $2)
		ORDER BY id DESC LIMIT 5000`, Completed, since)
	if err != nil {
		return nil, fmt.Errorf("read the commits of recent runs: %w", err)
	}
	return found, nil
}

// CommitsPinnedByUnfinishedRuns returns the commits of the actions that runs in progress use.
func CommitsPinnedByUnfinishedRuns(ctx context.Context, q database.Querier) ([]string, error) {
	const query = `SELECT DISTINCT p.commit_id FROM pins p JOIN runs r ON r.id = p.run_id WHERE r.status < $1 OR r.status > $1`
	commits, err := database.Column[string](ctx, q, query, Completed)
	if err != nil {
		return nil, fmt.Errorf("read the actions of unfinished runs: %w", err)
	}
	return commits, nil
}
