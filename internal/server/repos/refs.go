package repos

import (
	"baton/internal/storage/database"
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"strings"
)

// maxIndexed is how many bytes of a text go into an index. A row of one of PostgreSQL's may have about 2,700.
const maxIndexed = 1000

// FitIndex returns a text as it is if an index can hold it. It cuts a longer one short, and adds its digest.
func FitIndex(text string) string {
	if len(text) <= maxIndexed {
		return text
	}
	return fmt.Sprintf("%s %x", strings.ToValidUTF8(text[:maxIndexed], ""), sha256.Sum256([]byte(text)))
}

// isRef selects a ref by its name and by what FitIndex makes of that. An earlier release has stored long names whole.
const isRef = `repository_id = $1 AND name IN ($2, $3)`

// Refs returns the commit of each branch and tag, as of the last push that the server has acted on.
func (r Repository) Refs(ctx context.Context, q database.Querier) (map[string]string, error) {
	type row struct{ ref, commit string }
	fields := func(r *row) []any { return []any{&r.ref, &r.commit} }
	const query = `SELECT COALESCE(long_name, name), commit_id FROM refs WHERE repository_id = $1`
	rows, err := database.Rows(ctx, q, fields, query, r.ID)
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
	return database.Value[string](ctx, q, `SELECT commit_id FROM refs WHERE `+isRef, r.ID, ref, FitIndex(ref))
}

// MoveRef records a push, and reports false if the ref was not at before. The commit of a ref that does not exist is "".
func (r Repository) MoveRef(tx *database.Tx, ref, before, after string) bool {
	const (
		create = `INSERT INTO refs (repository_id, name, long_name, commit_id) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`
		remove = `DELETE FROM refs WHERE commit_id = $4 AND ` + isRef
		move   = `UPDATE refs SET commit_id = $5 WHERE commit_id = $4 AND ` + isRef
	)
	key := FitIndex(ref)
	switch {
	case before == "":
		return tx.Change(create, r.ID, key, sql.NullString{String: ref, Valid: key != ref}, after)
	case after == "":
		return tx.Change(remove, r.ID, ref, key, before)
	default:
		return tx.Change(move, r.ID, ref, key, before, after)
	}
}
