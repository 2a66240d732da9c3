package mirror

import (
	"baton/internal/base/notify"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"
)

// Servers that share a database pass the commits of runs to each other through the blobs, since an origin can lose a commit
// to a force-push. The first pack of a generation holds a whole history, and each later one only what is new.
// So a generation stands alone, and can be removed as a whole.
const (
	generationLength = 30 * 24 * time.Hour
	// maxBases is how many of the latest packs a new one builds on.
	maxBases = 256
	// sharePatience is how long the start of a run waits for its commit to be stored. ShareRecent does what takes longer.
	sharePatience = 10 * time.Second
	// recentRuns is how long after a run's end ShareRecent still looks at it.
	recentRuns = 3 * time.Hour
)

func currentGeneration() int64 { return time.Now().Unix() / int64(generationLength.Seconds()) }

func packsFolder(repositoryID int64) string { return fmt.Sprint("commits/", repositoryID) }

func generationFolder(repositoryID, generation int64) string {
	return fmt.Sprint(packsFolder(repositoryID), "/", generation)
}

// sharedCommit is a row of shared_commits.
type sharedCommit struct {
	generation, position int64
	commit, key          string
}

func (s *Store) selectShared(ctx context.Context, repositoryID int64, condition string, args ...any) ([]sharedCommit, error) {
	fields := func(c *sharedCommit) []any { return []any{&c.generation, &c.position, &c.commit, &c.key} }
	const query = `SELECT generation, position, commit_id, blob_key FROM shared_commits WHERE repository_id = $1 `
	found, err := database.Rows(ctx, s.db, fields, query+condition, append([]any{repositoryID}, args...)...)
	if err != nil {
		return nil, fmt.Errorf("read the shared commits of repository %d: %w", repositoryID, err)
	}
	return found, nil
}

// findShared returns the newest row for a commit. It reports false if there is none.
func (s *Store) findShared(ctx context.Context, repositoryID int64, commit string) (sharedCommit, bool, error) {
	found, err := s.selectShared(ctx, repositoryID, "AND commit_id = $2 ORDER BY generation DESC LIMIT 1", commit)
	if err != nil || len(found) == 0 {
		return sharedCommit{}, false, err
	}
	return found[0], true, nil
}

// heldOf returns the commits of those rows that this server's mirror has.
func (s *Store) heldOf(ctx context.Context, repositoryID int64, rows []sharedCommit) (map[string]bool, error) {
	commits := make([]string, len(rows))
	for i, row := range rows {
		commits[i] = row.commit
	}
	return s.Of(repositoryID).Holding(ctx, commits)
}

// shareSoon stores a commit for the other servers, if there can be any. A failure does not keep a run from starting.
func (s *Store) shareSoon(ctx context.Context, repositoryID int64, commit string) {
	if !s.db.Shared() {
		return
	}
	ctx, stop := context.WithTimeout(ctx, sharePatience)
	defer stop()
	_ = s.share(ctx, repositoryID, commit) // ShareRecent tries again, and logs what it cannot store.
}

// share stores a commit of the mirror in the current generation, unless it is there.
func (s *Store) share(ctx context.Context, repositoryID int64, commit string) error {
	generation := currentGeneration()
	earlier, found, err := s.findShared(ctx, repositoryID, commit)
	if err != nil || found && earlier.generation >= generation {
		return err
	}
	latest, err := s.selectShared(ctx, repositoryID, "AND generation = $2 ORDER BY position DESC LIMIT $3", generation, maxBases)
	if err != nil {
		return err
	}
	bases, err := s.heldOf(ctx, repositoryID, latest)
	if err != nil {
		return err
	}

	// Two servers can store one commit at once, with other bases, so each pack has a key of its own.
	key := fmt.Sprint(generationFolder(repositoryID, generation), "/", commit, "-", rand.Text())
	if err := s.putPack(ctx, repositoryID, key, commit, slices.Collect(maps.Keys(bases))); err != nil {
		return fmt.Errorf("store commit %s: %w", commit, err)
	}
	_, err = s.db.Change(ctx, `
		INSERT INTO shared_commits (repository_id, generation, position, commit_id, blob_key)
		VALUES ($1, $2, (
			SELECT COALESCE(MAX(position), 0) + 1 FROM shared_commits WHERE repository_id = $1 AND generation = $2
		), $3, $4)`, repositoryID, generation, commit, key)
	return err
}

func (s *Store) putPack(ctx context.Context, repositoryID int64, key, commit string, bases []string) error {
	ctx, stop := context.WithCancel(ctx)
	reader, writer := io.Pipe()
	var packing sync.WaitGroup
	packing.Go(func() { _ = writer.CloseWithError(s.Of(repositoryID).WritePack(ctx, writer, commit, bases)) })
	_, err := s.blobs.Put(ctx, key, reader)
	stop()
	_ = reader.Close()
	packing.Wait()
	return err
}

// errNotShared is restore's answer for a commit that no server has stored.
var errNotShared = errors.New("the commit is not in the blobs")

// restore adds a commit to the mirror from the blobs. The packs go in in the order in which they were made,
// so the mirror never has a commit without its history.
func (s *Store) restore(ctx context.Context, repositoryID int64, commit string) error {
	if !s.db.Shared() {
		return errNotShared
	}
	wanted, found, err := s.findShared(ctx, repositoryID, commit)
	if err != nil {
		return err
	}
	if !found {
		return errNotShared
	}
	const upToWanted = "AND generation = $2 AND position <= $3 ORDER BY position"
	chain, err := s.selectShared(ctx, repositoryID, upToWanted, wanted.generation, wanted.position)
	if err != nil {
		return err
	}
	held, err := s.heldOf(ctx, repositoryID, chain)
	if err != nil {
		return err
	}
	for _, link := range chain {
		if held[link.commit] {
			continue
		}
		if err := s.addPack(ctx, repositoryID, link.key); err != nil {
			return fmt.Errorf("read commit %s from the blobs: %w", link.commit, err)
		}
	}
	return nil
}

func (s *Store) addPack(ctx context.Context, repositoryID int64, key string) error {
	pack, err := s.blobs.Open(ctx, key)
	if err != nil {
		return err
	}
	defer pack.Close()
	return s.Of(repositoryID).AddPack(ctx, pack)
}

// ShareRecent stores the commits of recent runs that this server has, and that are not in the blobs yet.
// Those are the commits of large repositories, and of runs from an outage of the blobs or from before an upgrade.
func (s *Store) ShareRecent(ctx context.Context) error {
	if !s.db.Shared() {
		return nil
	}
	runs, err := store.RecentRunCommits(ctx, s.db, database.At(time.Now().Add(-recentRuns)))
	if err != nil {
		return err
	}
	failed := map[int64]bool{}
	for _, run := range runs {
		if failed[run.RepositoryID] {
			continue
		}
		_, found, err := s.findShared(ctx, run.RepositoryID, run.Commit.ID)
		if err != nil {
			return err
		}
		if found || !s.Of(run.RepositoryID).Has(ctx, run.Commit.ID) {
			continue
		}
		sharing, stop := context.WithTimeout(ctx, fetchTimeout)
		err = notify.Contain(func() error { return s.share(sharing, run.RepositoryID, run.Commit.ID) })
		stop()
		if err != nil && ctx.Err() == nil {
			failed[run.RepositoryID] = true
			s.log.Warn("a run's commit cannot be stored for the other servers yet", "run", run.RunID, "error", err)
		}
	}
	return nil
}

// dropGenerations removes the old generations that are not the newest to hold any of the commits that needed returns.
func (s *Store) dropGenerations(ctx context.Context, repositoryID int64, needed func() ([]string, error)) error {
	const query = `SELECT DISTINCT generation FROM shared_commits WHERE repository_id = $1 AND generation < $2`
	old, err := database.Column[int64](ctx, s.db, query, repositoryID, currentGeneration()-1)
	if err != nil || len(old) == 0 {
		return err
	}
	commits, err := needed()
	if err != nil {
		return err
	}
	rows, err := s.selectShared(ctx, repositoryID, "ORDER BY generation")
	if err != nil {
		return err
	}
	newest := map[string]int64{}
	for _, row := range rows {
		newest[row.commit] = row.generation
	}
	inUse := map[int64]bool{}
	for _, commit := range commits {
		inUse[newest[commit]] = true
	}

	for _, generation := range slices.DeleteFunc(old, func(generation int64) bool { return inUse[generation] }) {
		// The blobs go first, since only the rows lead back to them after a failure.
		if err := s.blobs.DeleteAll(ctx, generationFolder(repositoryID, generation)); err != nil {
			return err
		}
		const remove = `DELETE FROM shared_commits WHERE repository_id = $1 AND generation = $2`
		if _, err := s.db.Change(ctx, remove, repositoryID, generation); err != nil {
			return err
		}
	}
	return nil
}
