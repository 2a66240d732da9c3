package repos

import (
	"baton/internal/base/suggest"
	"baton/internal/base/usererr"
	"baton/internal/storage/database"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"
	"time"
)

// Workflow is a workflow file that is on the default branch, or has had a run.
type Workflow struct {
	ID, RepositoryID int64
	Path, Name       string
	// Present says that the file is on the default branch.
	Present, Disabled bool
	Created, Updated  database.Time
}

func workflows(ctx context.Context, q database.Querier, condition string, args ...any) ([]Workflow, error) {
	const query = `SELECT id, repository_id, path, name, present, disabled, created_at, updated_at FROM workflows WHERE `
	fields := func(w *Workflow) []any {
		return []any{&w.ID, &w.RepositoryID, &w.Path, &w.Name, &w.Present, &w.Disabled, &w.Created, &w.Updated}
	}
	found, err := database.Rows(ctx, q, fields, query+condition, args...)
	if err != nil {
		return nil, fmt.Errorf("read workflows: %w", err)
	}
	return found, nil
}

// Workflows lists the repository's workflows, by path.
func (r Repository) Workflows(ctx context.Context, q database.Querier) ([]Workflow, error) {
	return workflows(ctx, q, `repository_id = $1 ORDER BY path`, r.ID)
}

// WorkflowByID finds a workflow by its id.
func WorkflowByID(ctx context.Context, q database.Querier, id int64) (Workflow, error) {
	found, err := workflows(ctx, q, `id = $1`, id)
	return database.First(found, err, usererr.NotFound.Errorf("there is no workflow %d", id))
}

// Workflow finds one of the repository's workflows by its id, by its file or, failing those, by its name.
func (r Repository) Workflow(ctx context.Context, q database.Querier, word string) (Workflow, error) {
	all, err := r.Workflows(ctx, q)
	if err != nil {
		return Workflow{}, err
	}
	var named []Workflow
	var files []string
	for _, w := range all {
		file := path.Base(w.Path)
		if word == strconv.FormatInt(w.ID, 10) || word == w.Path || word == file {
			return w, nil
		}
		files = append(files, file)
		if strings.EqualFold(word, w.Name) {
			named = append(named, w)
		}
	}

	switch len(named) {
	case 0:
		hint := suggest.Hint(word, files)
		if hint == "" {
			hint = "it has: " + cmp.Or(strings.Join(files, ", "), "none")
		}
		return Workflow{}, usererr.NotFound.Errorf("%s has no workflow '%.200s'; %s", r.Name, word, hint)
	case 1:
		return named[0], nil
	default:
		return Workflow{}, usererr.Invalid.Errorf("%d workflows of %s are called '%s'; name the file", len(named), r.Name, word)
	}
}

// NoteWorkflow returns the id of a workflow file, which it gets when it is first seen.
func (r Repository) NoteWorkflow(ctx context.Context, tx *database.Tx, file, name string) (int64, error) {
	id, err := database.Value[int64](ctx, tx, `SELECT id FROM workflows WHERE repository_id = $1 AND path = $2`, r.ID, file)
	if err != nil {
		return 0, fmt.Errorf("find the workflow %s: %w", file, err)
	}
	if id == 0 {
		id = tx.Next("workflows")
		tx.Exec(`INSERT INTO workflows (id, repository_id, path, name, created_at, updated_at) VALUES ($1, $2, $3, $4, $5, $5)`,
			id, r.ID, file, name, database.At(time.Now()))
	}
	return id, nil
}

// PresentWorkflow is a workflow file as the default branch has it.
type PresentWorkflow struct {
	Path, Name string
	// FollowsRuns says that it listens for workflow_run.
	FollowsRuns bool
}

// SetPresentWorkflows records which workflows the default branch has, and returns their ids in the same order.
func (r Repository) SetPresentWorkflows(ctx context.Context, tx *database.Tx, present []PresentWorkflow) ([]int64, error) {
	tx.Exec(`UPDATE workflows SET present = FALSE, follows_runs = FALSE WHERE repository_id = $1`, r.ID)
	ids := make([]int64, len(present))
	for i, w := range present {
		id, err := r.NoteWorkflow(ctx, tx, w.Path, w.Name)
		if err != nil {
			return nil, err
		}
		tx.Exec(`UPDATE workflows SET present = TRUE, name = $2, follows_runs = $3 WHERE id = $1`, id, w.Name, w.FollowsRuns)
		ids[i] = id
	}
	return ids, nil
}

// NextRunNumber returns the number for a workflow's next run. The first is 1.
func NextRunNumber(ctx context.Context, tx *database.Tx, workflowID int64) (int64, error) {
	const query = `UPDATE workflows SET last_number = last_number + 1 WHERE id = $1 RETURNING last_number`
	number, err := database.Value[int64](ctx, tx, query, workflowID)
	if err != nil {
		return 0, fmt.Errorf("number a run of workflow %d: %w", workflowID, err)
	}
	if number == 0 {
		return 0, errors.New("a run needs a workflow")
	}
	return number, nil
}

// SetDisabled stops events from starting the workflow, or lets them again.
func (w Workflow) SetDisabled(ctx context.Context, db database.DB, disabled bool) error {
	const query = `UPDATE workflows SET disabled = $2, updated_at = $3 WHERE id = $1`
	_, err := db.Change(ctx, query, w.ID, disabled, database.At(time.Now()))
	return err
}
