// Package mirror holds a server's copies of repositories and actions. Its runners get them from there alone.
package mirror

import (
	"baton/internal/base/filetree"
	"baton/internal/forge"
	"baton/internal/server/identity/secrets"
	"baton/internal/server/repos"
	"baton/internal/server/runs/store"
	"baton/internal/source/actions"
	"baton/internal/source/git"
	"baton/internal/storage/blob"
	"baton/internal/storage/database"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Folder is the folder, within a server's own, that holds the mirrors.
const Folder = "mirrors"

// How long git may take to list a repository's refs, and to fetch them.
const (
	listTimeout  = time.Minute
	fetchTimeout = 2 * time.Hour
)

// Forges opens the forge of a repository, whose credentials fetch it if it has none of its own.
type Forges interface {
	OpenByID(ctx context.Context, id int64) (forge.Forge, error)
	// Locate returns a repository with the URL that it has now. It fails if that URL could lead to another repository.
	Locate(ctx context.Context, r repos.Repository) (repos.Repository, error)
}

// Config is what a Store works with.
type Config struct {
	// Dir is the server's folder.
	Dir    string
	DB     database.DB
	Blobs  blob.Store
	Vault  *secrets.Vault
	Forges Forges
	// Actions fetches the actions that are in no repository of the server.
	Actions *actions.Store
	Log     *slog.Logger
}

// Store keeps the mirrors. It is safe for concurrent use.
type Store struct {
	dir     string
	db      database.DB
	blobs   blob.Store
	vault   *secrets.Vault
	forges  Forges
	actions *actions.Store
	log     *slog.Logger
}

// New returns the store in a server's folder.
func New(config Config) *Store {
	return &Store{
		dir:     config.Dir,
		db:      config.DB,
		blobs:   config.Blobs,
		vault:   config.Vault,
		forges:  config.Forges,
		actions: config.Actions,
		log:     config.Log,
	}
}

// Of returns a repository's mirror, which may not exist yet.
func (s *Store) Of(repositoryID int64) git.Mirror {
	return git.Mirror(filepath.Join(s.dir, Folder, fmt.Sprint(repositoryID, ".git")))
}

// Remove deletes all copies of a repository.
func (s *Store) Remove(repositoryID int64) error {
	mirror := string(s.Of(repositoryID))
	err := errors.Join(filetree.Remove(mirror), filetree.Remove(mirror+".lock"), filetree.Remove(s.exports(repositoryID)))
	if !s.db.Shared() {
		return err
	}
	// The repository is gone already, so this goes on whatever becomes of the request.
	ctx, stop := context.WithTimeout(context.Background(), fetchTimeout)
	defer stop()
	return errors.Join(err, s.blobs.DeleteAll(ctx, packsFolder(repositoryID)))
}

// Tips are a repository's branches and tags at one moment.
type Tips struct {
	// Refs holds the commit of each ref, by its full name.
	Refs          map[string]string
	DefaultBranch string
}

// Update brings a repository's mirror up to date. It fetches nothing if the repository's refs are the known ones.
// With nil for those, it always fetches.
func (s *Store) Update(ctx context.Context, repository repos.Repository, known map[string]string) (Tips, error) {
	upstream, err := s.upstream(ctx, repository)
	if err != nil {
		return Tips{}, err
	}
	listing, stop := context.WithTimeoutCause(ctx, listTimeout, fmt.Errorf("git did not answer in %v", listTimeout))
	defer stop()
	refs, head, failure := upstream.Refs(listing)

	mirror := s.Of(repository.ID)
	isBehind := known == nil || !maps.Equal(refs, known) || !mirror.Exists()
	if failure != nil || isBehind || head != "" && head != repository.DefaultBranch {
		// What has changed may be which repository has the name.
		located, err := s.forges.Locate(ctx, repository)
		if err != nil {
			return Tips{}, errors.Join(err, failure)
		}
		if located.URL != repository.URL {
			return s.Update(ctx, located, known)
		}
	}
	if failure != nil {
		return Tips{}, failure
	}

	if isBehind {
		fetching, stop := context.WithTimeout(ctx, fetchTimeout)
		defer stop()
		if err := mirror.Fetch(fetching, upstream); err != nil {
			return Tips{}, err
		}
		refs, err = mirror.Refs(ctx)
		if err != nil {
			return Tips{}, err
		}
	}
	return Tips{Refs: refs, DefaultBranch: defaultBranch(refs, head, repository.DefaultBranch)}, nil
}

// defaultBranch does not rely on HEAD alone, since that of a bare repository often names a branch that was never pushed.
func defaultBranch(refs map[string]string, head, previous string) string {
	candidates := []string{head, previous, "main", "master"}
	for _, ref := range slices.Sorted(maps.Keys(refs)) {
		candidates = append(candidates, strings.TrimPrefix(ref, "refs/heads/"))
	}
	for _, name := range candidates {
		if refs["refs/heads/"+name] != "" {
			return name
		}
	}
	return previous
}

// Have makes sure that every server can get a commit, of which a run may be about to start.
func (s *Store) Have(ctx context.Context, repositoryID int64, commit string) error {
	if err := s.obtain(ctx, repositoryID, commit); err != nil {
		return err
	}
	s.shareSoon(ctx, repositoryID, commit)
	return nil
}

// obtain gets a commit if the mirror lacks it: a pull request's commit, or one that only another server has seen.
func (s *Store) obtain(ctx context.Context, repositoryID int64, commit string) error {
	if !git.IsCommitID(commit) {
		return git.ErrNoCommit
	}
	if s.Of(repositoryID).Has(ctx, commit) {
		return nil
	}
	restoreErr := s.restore(ctx, repositoryID, commit)
	if restoreErr == nil {
		return nil
	}
	err := s.fetch(ctx, repositoryID, commit)
	if err != nil && !errors.Is(restoreErr, errNotShared) {
		return errors.Join(err, restoreErr)
	}
	return err
}

// ForJob returns the mirror from which a lease's job checks out. If another server started the run, it first fetches its commit.
func (s *Store) ForJob(ctx context.Context, lease store.Lease) (git.Mirror, error) {
	mirror := s.Of(lease.RepositoryID)
	if !s.db.Shared() && mirror.Exists() {
		return mirror, nil
	}

	run, err := store.RunByID(ctx, s.db, lease.RunID)
	if err != nil {
		return "", err
	}
	if err := s.obtain(ctx, lease.RepositoryID, run.Head.ID); err != nil {
		return "", fmt.Errorf("get the commit of run %d: %w", run.ID, err)
	}
	if err := s.catchUp(ctx, lease.RepositoryID); err != nil {
		return "", err
	}
	if run.Pull != nil {
		// A failure does not matter here: few jobs ask for the head, and a deleted fork may have taken it along.
		_ = s.obtain(ctx, lease.RepositoryID, run.Pull.HeadSHA)
	}
	return mirror, nil
}

// catchUp fetches a repository whose mirror is missing, or is behind what another server has acted on.
func (s *Store) catchUp(ctx context.Context, repositoryID int64) error {
	mirror := s.Of(repositoryID)
	if !mirror.Exists() {
		return s.fetch(ctx, repositoryID)
	}
	if !s.db.Shared() {
		return nil
	}

	known, err := repos.Repository{ID: repositoryID}.Refs(ctx, s.db)
	if err != nil {
		return err
	}
	held, err := mirror.Refs(ctx)
	if err != nil {
		return err
	}
	if !maps.Equal(known, held) {
		// A failure may not matter: the mirror can also be ahead, and then it has all that is needed.
		_ = s.fetch(ctx, repositoryID)
	}
	return nil
}

// fetch fetches some commits of a repository or, with none, its branches and tags.
func (s *Store) fetch(ctx context.Context, repositoryID int64, commits ...string) error {
	repository, err := repos.RepositoryByID(ctx, s.db, repositoryID)
	if err != nil {
		return err
	}
	repository, err = s.forges.Locate(ctx, repository)
	if err != nil {
		return err
	}
	upstream, err := s.upstream(ctx, repository)
	if err != nil {
		return err
	}
	ctx, stop := context.WithTimeout(ctx, fetchTimeout)
	defer stop()
	return s.Of(repositoryID).Fetch(ctx, upstream, commits...)
}

// upstream returns where a repository is fetched from. Its forge's credentials are used only for a URL at that forge.
func (s *Store) upstream(ctx context.Context, r repos.Repository) (git.Upstream, error) {
	var credentials string
	var err error
	switch {
	case r.Credentials != "":
		credentials, err = r.UnsealCredentials(s.vault)
	case r.ForgeID != 0 && strings.HasPrefix(r.URL, r.ForgeURL+"/"):
		credentials, err = s.forgeCredentials(ctx, r)
	default:
		return git.Upstream{URL: r.URL}, nil
	}
	if err != nil {
		return git.Upstream{}, err
	}
	return git.Upstream{URL: r.URL, Authorization: "Basic " + base64.StdEncoding.EncodeToString([]byte(credentials))}, nil
}

func (s *Store) forgeCredentials(ctx context.Context, r repos.Repository) (string, error) {
	client, err := s.forges.OpenByID(ctx, r.ForgeID)
	if err != nil {
		return "", err
	}
	return client.GitCredentials(ctx, r.AtForge())
}
