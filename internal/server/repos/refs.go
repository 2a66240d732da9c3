package repos

import (
	"baton/internal/storage/database"
	"context"
	"fmt"
)

// Refs returns the commit of each branch and tag, as of the last push that the server has acted on.
func (r Repository) Refs(ctx context.Context, q database.Querier) (map[string]string, error) {
	type row struct{ ref, commit string }
	fields := func(r *row) []any { return []any{&r.ref, &r.commit} }
	rows, err := database.Rows(ctx, q, fields, `SELECT name, commit_id FROM refs WHERE repository_id = $1`, r.ID)
	if err != nil {
		return nil, fmt.Errorf("read the refs of repository %d: %w", r.ID, err)
	}

	refs := make(map[string]string, len(rows))
	for _, row := range rows {
		refs[row.ref] = row.commit
	}
	return refs, nil
}

// Tip returns the commit of one ref, or "" if there is no such ref.
func (r Repository) Tip(ctx context.Context, q database.Querier, ref string) (string, error) {
	return database.Value[string](ctx, q, `SELECT commit_id FROM refs WHERE repository_id = $1 AND name = $2`, r.ID, ref)
}

// MoveRef records a push, and reports false if the ref was not at before. The commit of a ref that does not exist is "".
func (r Repository) MoveRef(tx *database.Tx, ref, before, after string) bool {
	const (
		create = `INSERT INTO refs (repository_id, name, commit_id) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`
		remove = `DELETE FROM refs WHERE repository_id = $1 AND name = $2 AND commit_id = $3`
		move   = `UPDATE refs SET commit_id = $4 WHERE repository_id = $1 AND name = $2 AND commit_id = $3`
	)
	switch {
	case before == "":
		return tx.Change(create, r.ID, ref, after)
	case after == "":
		return tx.Change(remove, r.ID, ref, before)
	default:
		return tx.Change(move, r.ID, ref, before, after)
	}
}
