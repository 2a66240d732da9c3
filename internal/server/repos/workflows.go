package repos

import (
	"baton/internal/base/suggest"
	"baton/internal/base/usererr"
	"baton/internal/storage/database"
	"cmp"
	"context"
	"path"
	"strconv"
	"strings"
	"time"
)

// Workflow is a file that is on the default branch, or has had a run.
type Workflow struct {
	ID, RepositoryID int64
	Path, Name       string
	// Present says that it is on the default branch.
	Present, Disabled bool
	Created, Updated  database.Time
}

// Workflows lists a repository's, by path.
func (r Repository) Workflows(ctx context.Context, q database.Querier) ([]Workflow, error) {
	return database.Rows(ctx, q, func(w *Workflow) []any {
		return []any{&w.ID, &w.RepositoryID, &w.Path, &w.Name, &w.Present, &w.Disabled, &w.Created, &w.Updated}
	}, `SELECT id, repository_id, path, name, present, disabled, created_at, updated_at FROM workflows WHERE repository_id = $1 ORDER BY path`, r.ID)
}

// Workflow finds one by its id, its file or, failing those, its name.
func (r Repository) Workflow(ctx context.Context, q database.Querier, word string) (Workflow, error) {
	all, err := r.Workflows(ctx, q)
	var named []Workflow
	var files []string
	for _, w := range all {
		if word == strconv.FormatInt(w.ID, 10) || word == w.Path || word == path.Base(w.Path) {
			return w, nil
		} else if files = append(files, path.Base(w.Path)); strings.EqualFold(word, w.Name) {
			named = append(named, w)
		}
	}
	if len(named) > 1 {
		return Workflow{}, usererr.Invalid.Errorf("%d workflows of %s are called '%s'; name the file", len(named), r.Name, word)
	}
	hint := cmp.Or(suggest.Hint(word, files), "it has: "+cmp.Or(strings.Join(files, ", "), "none"))
	return database.First(named, err, usererr.NotFound.Errorf("%s has no workflow '%.200s'; %s", r.Name, word, hint))
}

// NoteWorkflow returns the id of a file, which it gets when it is first seen.
func (r Repository) NoteWorkflow(ctx context.Context, tx *database.Tx, file, name string) (int64, error) {
	id, err := database.Value[int64](ctx, tx, `SELECT id FROM workflows WHERE repository_id = $1 AND path = $2`, r.ID, file)
	if err == nil && id == 0 {
		id = tx.Next("workflows")
		tx.Exec(`INSERT INTO workflows (id, repository_id, path, name, created_at, updated_at) VALUES ($1, $2, $3, $4, $5, $5)`, id, r.ID, file, name, database.At(time.Now()))
	}
	return id, err
}

// SetDisabled stops or lets events start the workflow.
func (w Workflow) SetDisabled(tx *database.Tx, disabled bool) {
	tx.Exec(`UPDATE workflows SET disabled = $2, updated_at = $3 WHERE id = $1`, w.ID, disabled, database.At(time.Now()))
}
