// Package repos holds what a server knows of its repositories: their settings, refs, workflows and environments.
package repos

import (
	"baton/internal/base/logs"
	"baton/internal/base/usererr"
	"baton/internal/server/identity/secrets"
	"baton/internal/storage/database"
	"baton/internal/workflow/expr"
	"context"
	"fmt"
	"strings"
)

// Repository is a git repository that the server mirrors. Its JSON is stable.
type Repository struct {
	ID   int64  `json:"id"`
	Name string `json:"name"`
	// URL has no credentials in it. They are in Credentials, sealed.
	URL           string `json:"url"`
	Credentials   string `json:"-"`
	DefaultBranch string `json:"default_branch"`
	// Priority puts its jobs before those of every repository with a lower one.
	Priority int `json:"priority"`
	// PollSeconds is 0 for a repository that is not polled.
	PollSeconds int `json:"poll_seconds"`
	// SharesActions lets the server's other repositories use its actions and workflows.
	SharesActions bool     `json:"shares_actions"`
	Public        Exposure `json:"public"`
	// Forge is the name of the forge that it is connected to, if any.
	Forge     string    `json:"forge,omitempty"`
	ForgeID   int64     `json:"-"`
	ForgeURL  string    `json:"-"`
	ForgeKind ForgeKind `json:"-"`
	// NameAtForge is set if the repository has been renamed there. On the server it keeps its name.
	NameAtForge string `json:"name_at_forge,omitempty"`
	// Facts are what the forge said of the repository when it was connected, or last renamed.
	Facts *expr.Object `json:"-"`
	Forks ForkPolicy   `json:"forks"`
	// DefaultPermissions is read or write, for the token of a job whose workflow sets none.
	DefaultPermissions string `json:"default_permissions"`
	// Problem is why it could not be fetched last time.
	Problem string        `json:"problem,omitempty"`
	Created database.Time `json:"created_at"`
}

// Key returns the name under which the repository's artifacts and caches are kept.
func (r Repository) Key() string { return strings.ToLower(r.Name) }

// DefaultRef returns the full name of the default branch.
func (r Repository) DefaultRef() string { return "refs/heads/" + r.DefaultBranch }

const selectRepositories = `
	SELECT id, name, url, credentials, default_branch, priority, poll_seconds, shares_actions, public, problem, created_at,
		forge_id, forge_facts, forks, default_permissions,
		COALESCE((SELECT f.name FROM forges f WHERE f.id = forge_id), ''),
		COALESCE((SELECT f.url FROM forges f WHERE f.id = forge_id), ''),
		COALESCE((SELECT f.kind FROM forges f WHERE f.id = forge_id), '')
	FROM repositories WHERE `

func (r *Repository) fields() []any {
	return []any{
		&r.ID, &r.Name, &r.URL, &r.Credentials, &r.DefaultBranch, &r.Priority, &r.PollSeconds, &r.SharesActions,
		&r.Public, &r.Problem, &r.Created, &r.ForgeID, database.JSON(&r.Facts), &r.Forks, &r.DefaultPermissions,
		&r.Forge, &r.ForgeURL, &r.ForgeKind,
	}
}

func repositories(ctx context.Context, q database.Querier, condition string, args ...any) ([]Repository, error) {
	found, err := database.Rows(ctx, q, (*Repository).fields, selectRepositories+condition, args...)
	if err != nil {
		return nil, fmt.Errorf("read repositories: %w", err)
	}
	for i := range found {
		found[i].noteNameAtForge()
	}
	return found, nil
}

// Repositories lists all of the repositories, by name.
func Repositories(ctx context.Context, q database.Querier) ([]Repository, error) {
	return repositories(ctx, q, `TRUE ORDER BY name_key`)
}

// ConnectedTo lists the repositories that are connected to a forge, by name.
func ConnectedTo(ctx context.Context, q database.Querier, forgeID int64) ([]Repository, error) {
	return repositories(ctx, q, `forge_id = $1 ORDER BY name_key`, forgeID)
}

// RepositoryNamed finds a repository by its name, ignoring case.
func RepositoryNamed(ctx context.Context, q database.Querier, name string) (Repository, error) {
	found, err := repositories(ctx, q, `name_key = $1`, strings.ToLower(name))
	return database.First(found, err, usererr.NotFound.Errorf("this server has no repository '%.200s'", name))
}

// RepositoryByID finds a repository by its id.
func RepositoryByID(ctx context.Context, q database.Querier, id int64) (Repository, error) {
	found, err := repositories(ctx, q, `id = $1`, id)
	return database.First(found, err, usererr.NotFound.Errorf("the repository has been removed"))
}

// NewID returns an id that no repository has had. A repository needs one before it is fetched, and so before Insert.
func NewID(tx *database.Tx) int64 { return tx.Next("repositories") }

// Insert adds the repository.
func (r Repository) Insert(tx *database.Tx) error {
	added := tx.Change(`
		INSERT INTO repositories (id, name, name_key, url, credentials, default_branch,
			priority, poll_seconds, shares_actions, created_at, public)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) ON CONFLICT DO NOTHING`,
		r.ID, r.Name, r.Key(), r.URL, r.Credentials, r.DefaultBranch,
		r.Priority, r.PollSeconds, r.SharesActions, r.Created, r.Public)
	if !added {
		return r.ErrExists()
	}
	r.Update(tx)
	return nil
}

// ErrExists returns the refusal to add the repository again.
func (r Repository) ErrExists() error {
	return usererr.Conflict.Errorf("this server has %s already; 'baton repo set' changes it", r.Name)
}

// ErrUnreachable describes a failure to fetch the repository, for whoever asked for the fetch.
func (r Repository) ErrUnreachable(failure error) error {
	return usererr.Invalid.Errorf("the server cannot fetch %s: %.500s", r.URL, logs.OneLine(failure.Error()))
}

// Update stores what an administrator can change.
func (r Repository) Update(tx *database.Tx) {
	tx.Exec(`
		UPDATE repositories SET url = $2, credentials = $3, priority = $4, poll_seconds = $5, shares_actions = $6, public = $7,
			forge_id = $8, forge_facts = $9, forks = $10, default_permissions = $11, id_at_forge = $12 WHERE id = $1`,
		r.ID, r.URL, r.Credentials, r.Priority, r.PollSeconds, r.SharesActions, r.Public,
		r.ForgeID, database.JSON(r.Facts), r.Forks, r.DefaultPermissions, r.AtForge().ID)
}

// SaveDefaultBranch stores the name of the default branch.
func (r Repository) SaveDefaultBranch(tx *database.Tx) {
	tx.Exec(`UPDATE repositories SET default_branch = $2 WHERE id = $1`, r.ID, r.DefaultBranch)
}

// SetProblem records why the repository could not be fetched or, with "", that it could.
func (r Repository) SetProblem(ctx context.Context, db database.DB, problem string) error {
	_, err := db.Change(ctx, `UPDATE repositories SET problem = $2 WHERE id = $1`, r.ID, problem)
	return err
}

// NoteLease records the last lease that a repository's jobs have got. The scheduler serves repositories in turn by it.
func NoteLease(tx *database.Tx, repositoryID, leaseID int64) {
	tx.Exec(`UPDATE repositories SET last_lease_id = $2 WHERE id = $1`, repositoryID, leaseID)
}

// Delete removes the repository, with all the rows that belong to it and its secrets and variables.
func (r Repository) Delete(tx *database.Tx) {
	tx.Exec(`DELETE FROM repositories WHERE id = $1`, r.ID)
	secrets.Drop(tx, secrets.Of(r.Name))
}
