// Package mirror holds a server's copies of repositories and actions, which its runners get from there alone.
package mirror

import (
	"baton/internal/base/filetree"
	"baton/internal/base/usererr"
	"baton/internal/engine/result"
	"baton/internal/job"
	"baton/internal/server/repos"
	"baton/internal/server/runs/store"
	"baton/internal/source/actions"
	"baton/internal/source/git"
	"baton/internal/storage/database"
	"baton/internal/workflow"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Mirrors is the folder, in a server's, that holds them.
const Mirrors = "mirrors"

// Depot is safe for concurrent use.
type Depot struct {
	// Dir is the server's folder.
	Dir string
	DB  database.DB
	// Actions fetches those that are in no repository of the server.
	Actions *actions.Store
	// Refresh brings a mirror up to what another server has seen.
	Refresh func(ctx context.Context, repository int64) error
}

// Mirror returns a repository's.
func (d Depot) Mirror(repository int64) git.Mirror {
	return git.Mirror(filepath.Join(d.Dir, Mirrors, fmt.Sprint(repository, ".git")))
}

func (d Depot) exports(repository int64) string {
	return filepath.Join(d.Dir, "exports", strconv.FormatInt(repository, 10))
}

// Remove deletes the copies of a repository.
func (d Depot) Remove(repository int64) error {
	mirror := string(d.Mirror(repository))
	return errors.Join(filetree.Remove(mirror), filetree.Remove(mirror+".lock"), filetree.Remove(d.exports(repository)))
}

// Fetch returns the files of an action or a workflow that a repository uses. A *result.Fault is for that repository's user.
func (d Depot) Fetch(ctx context.Context, user int64, ref workflow.Reference) (job.Fetched, error) {
	holder, err := repos.RepositoryNamed(ctx, d.DB, ref.Repository)
	switch {
	case err == nil && (holder.ID == user || holder.SharesActions):
		return d.export(ctx, holder, ref.Ref)
	case err != nil && usererr.KindOf(err) != usererr.NotFound:
		return job.Fetched{}, err
	}
	fetched, err := d.Actions.Fetch(ctx, ref)
	if fault, ok := errors.AsType[*result.Fault](err); ok && holder.ID != 0 {
		advised := *fault
		advised.Advice = fmt.Sprintf("to use the server's own copy, run 'baton repo set %s --share-actions'", holder.Name)
		return fetched, &advised
	}
	return fetched, err
}

func (d Depot) export(ctx context.Context, holder repos.Repository, ref string) (job.Fetched, error) {
	mirror := d.Mirror(holder.ID)
	if err := d.Refresh(ctx, holder.ID); err != nil {
		return job.Fetched{}, &result.Fault{
			Cause:   result.CauseNetwork,
			Message: fmt.Sprintf("Cannot fetch %s: %v", holder.Name, err),
		}
	}
	commit, err := mirror.Commit(ctx, ref)
	if errors.Is(err, git.ErrNoCommit) {
		return job.Fetched{}, &result.Fault{
			Cause:   result.CauseConfig,
			Message: fmt.Sprintf("%s has no tag, branch or commit '%s'", holder.Name, ref),
		}
	}
	fetched := job.Fetched{Dir: filepath.Join(d.exports(holder.ID), commit.ID), Commit: commit.ID}
	if err == nil {
		err = filetree.Install(ctx, fetched.Dir, "", func(scratch *os.File, staging string) error {
			return mirror.Export(ctx, commit.ID, staging, scratch, actions.Limits())
		})
	}
	return fetched, err
}

// Resolve returns the commit that an action's ref stands for throughout a lease's run, and what its user should know about it.
func (d Depot) Resolve(ctx context.Context, l store.Lease, repository, ref string) (commit, notice string, err error) {
	repository = strings.ToLower(repository)
	pinned := func() (bool, error) {
		found, err := database.Rows(ctx, d.DB, func(*struct{}) []any { return []any{&commit, &notice} },
			`SELECT commit_id, notice FROM pins WHERE run_id = $1 AND repository = $2 AND ref = $3`, l.RunID, repository, ref)
		return len(found) > 0, err
	}
	if found, err := pinned(); found || err != nil {
		return commit, notice, err
	}
	fetched, err := d.Fetch(ctx, l.RepositoryID, workflow.Reference{
		Place:      workflow.InRepository,
		Repository: repository,
		Ref:        ref,
	})
	if err == nil {
		_, err = d.DB.Change(ctx, `INSERT INTO pins (run_id, repository, ref, commit_id, notice) VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING`,
			l.RunID, repository, ref, fetched.Commit, fetched.Notice)
	}
	if err == nil {
		_, err = pinned() // another job may have been first
	}
	return commit, notice, err
}

// Pinned returns the folder of a commit that Resolve has returned for a lease's run, and of no other.
func (d Depot) Pinned(ctx context.Context, l store.Lease, repository, commit string) (string, error) {
	refs, err := database.Column[string](ctx, d.DB, `SELECT ref FROM pins WHERE run_id = $1 AND repository = $2 AND commit_id = $3`, l.RunID, repository, commit)
	if _, err := database.First(refs, err, usererr.Forbidden.Errorf("this job's run does not use that action")); err != nil {
		return "", err
	}
	fetched, err := d.Fetch(ctx, l.RepositoryID, workflow.Reference{
		Place:      workflow.InRepository,
		Repository: repository,
		Ref:        commit,
	})
	return fetched.Dir, err
}
