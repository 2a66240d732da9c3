package store

import (
	"baton/internal/base/usererr"
	"baton/internal/storage/database"
	"context"
	"fmt"
)

// Pin is the commit that an action's ref stands for throughout a run.
type Pin struct {
	RunID int64
	// Repository holds the action, and is in lower case.
	Repository, Ref string
	Commit          string
	// Notice is what the action's user should know about the commit, if anything.
	Notice string
}

// FindPin returns a run's pin of a ref. It reports false if the run has none yet.
func FindPin(ctx context.Context, q database.Querier, runID int64, repository, ref string) (Pin, bool, error) {
	fields := func(p *Pin) []any { return []any{&p.RunID, &p.Repository, &p.Ref, &p.Commit, &p.Notice} }
	found, err := database.Rows(ctx, q, fields, `
		SELECT run_id, repository, ref, commit_id, notice FROM pins
		WHERE run_id = $1 AND repository = $2 AND ref = $3`, runID, repository, ref)
	if err != nil {
		return Pin{}, false, fmt.Errorf("find the commit of %s@%s in run %d: %w", repository, ref, runID, err)
	}
	if len(found) == 0 {
		return Pin{}, false, nil
	}
	return found[0], true, nil
}

// AddPin stores a pin, unless the run has one for that ref already.
func AddPin(ctx context.Context, db database.DB, p Pin) error {
	if len(p.Repository)+len(p.Ref) > MaxRef {
		return usererr.Invalid.Errorf("an action's repository and ref may have %d bytes together", MaxRef)
	}
	_, err := db.Change(ctx, `
		INSERT INTO pins (run_id, repository, ref, commit_id, notice) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT DO NOTHING`, p.RunID, p.Repository, p.Ref, p.Commit, p.Notice)
	return err
}

// IsPinned reports whether some ref of a repository stands for a commit in a run.
func IsPinned(ctx context.Context, q database.Querier, runID int64, repository, commit string) (bool, error) {
	const query = `SELECT TRUE FROM pins WHERE run_id = $1 AND repository = $2 AND commit_id = $3 LIMIT 1`
	return database.Value[bool](ctx, q, query, runID, repository, commit)
}
