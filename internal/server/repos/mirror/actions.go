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
	"baton/internal/source/quota"
	"baton/internal/workflow"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// exportsFolder, within a server's own, holds the folders that exports returns.
const exportsFolder = "exports"

// exports returns the folder that holds the files of those of a repository's commits that are used as actions.
func (s *Store) exports(repositoryID int64) string {
	return filepath.Join(s.dir, exportsFolder, strconv.FormatInt(repositoryID, 10))
}

// FetchAction returns the files of an action or a workflow that one of the server's repositories uses.
// An error that is a *result.Fault is meant for that repository's user.
func (s *Store) FetchAction(ctx context.Context, userID int64, ref workflow.Reference) (job.Fetched, error) {
	holder, err := repos.RepositoryNamed(ctx, s.db, ref.Repository)
	if err != nil && usererr.KindOf(err) != usererr.NotFound {
		return job.Fetched{}, err
	}
	isMirrored := err == nil
	if isMirrored && (holder.ID == userID || holder.SharesActions) {
		return s.export(ctx, holder, ref.Ref)
	}

	fetched, err := s.actions.Fetch(ctx, ref)
	if fault, ok := errors.AsType[*result.Fault](err); ok && isMirrored {
		advised := *fault
		advised.Advice = fmt.Sprintf("to use the server's own copy, run 'baton repo set %s --share-actions'", holder.Name)
		return job.Fetched{}, &advised
	}
	return fetched, err
}

// export writes out the files of one of a mirror's commits, unless that has been done before.
func (s *Store) export(ctx context.Context, holder repos.Repository, ref string) (job.Fetched, error) {
	// A run's pin may be a commit that only another server has seen, and that the origin has lost.
	if git.IsCommitID(ref) && !s.Of(holder.ID).Has(ctx, ref) {
		_ = s.restore(ctx, holder.ID, ref) // Without it, the commit may still come from the origin.
	}
	if err := s.catchUp(ctx, holder.ID); err != nil {
		message := fmt.Sprintf("Cannot fetch %s: %v", holder.Name, err)
		return job.Fetched{}, &result.Fault{Cause: result.CauseNetwork, Message: message}
	}
	mirror := s.Of(holder.ID)
	commit, err := mirror.Commit(ctx, ref)
	if errors.Is(err, git.ErrNoCommit) {
		message := fmt.Sprintf("%s has no tag, branch or commit '%s'", holder.Name, ref)
		return job.Fetched{}, &result.Fault{Cause: result.CauseConfig, Message: message}
	}
	if err != nil {
		return job.Fetched{}, err
	}

	s.shareSoon(ctx, holder.ID, commit.ID)

	dir := filepath.Join(s.exports(holder.ID), commit.ID)
	_ = quota.MarkUsed(dir) // If the folder is not there, it is made now.
	err = filetree.Install(ctx, dir, "", func(scratch *os.File, staging string) error {
		return mirror.Export(ctx, commit.ID, staging, scratch, actions.Limits())
	})
	if err != nil {
		return job.Fetched{}, err
	}
	return job.Fetched{Dir: dir, Commit: commit.ID}, nil
}

// Resolve returns the commit that an action's ref stands for throughout the run of a lease.
func (s *Store) Resolve(ctx context.Context, lease store.Lease, repository, ref string) (store.Pin, error) {
	repository = strings.ToLower(repository)
	pin, found, err := store.FindPin(ctx, s.db, lease.RunID, repository, ref)
	if err != nil {
		return store.Pin{}, err
	}
	if found {
		return pin, nil
	}

	fetched, err := s.FetchAction(ctx, lease.RepositoryID, referenceTo(repository, ref))
	if err != nil {
		return store.Pin{}, err
	}
	pin = store.Pin{RunID: lease.RunID, Repository: repository, Ref: ref, Commit: fetched.Commit, Notice: fetched.Notice}
	if err := store.AddPin(ctx, s.db, pin); err != nil {
		return store.Pin{}, fmt.Errorf("pin %s@%s in run %d: %w", repository, ref, lease.RunID, err)
	}
	// Another job of the run may have been first, and then its pin counts.
	pin, _, err = store.FindPin(ctx, s.db, lease.RunID, repository, ref)
	return pin, err
}

// Pinned returns the folder of a commit that Resolve has returned for the run of a lease. It refuses every other commit.
func (s *Store) Pinned(ctx context.Context, lease store.Lease, repository, commit string) (string, error) {
	pinned, err := store.IsPinned(ctx, s.db, lease.RunID, repository, commit)
	if err != nil {
		return "", fmt.Errorf("read the pins of run %d: %w", lease.RunID, err)
	}
	if !pinned {
		return "", usererr.Forbidden.Errorf("this job's run does not use that action")
	}
	fetched, err := s.FetchAction(ctx, lease.RepositoryID, referenceTo(repository, commit))
	if err != nil {
		return "", err
	}
	return fetched.Dir, nil
}

func referenceTo(repository, ref string) workflow.Reference {
	return workflow.Reference{Place: workflow.InRepository, Repository: repository, Ref: ref}
}
