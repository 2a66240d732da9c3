// Package repos holds what a server knows of its repositories: their settings, workflows and environments.
package repos

import (
	"baton/internal/base/usererr"
	"baton/internal/server/identity/secrets"
	"baton/internal/storage/database"
	"baton/internal/workflow/expr"
	"context"
	"strings"
)

// Repository is one that the server mirrors. Its JSON is stable.
type Repository struct {
	ID   int64  `json:"id"`
	Name string `json:"name"`
	// URL is without the credentials, which are sealed.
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
	// Forge is the name of the one that it is connected to, if any. Facts are what that said of it then.
	Forge    string       `json:"forge,omitempty"`
	ForgeID  int64        `json:"-"`
	ForgeURL string       `json:"-"`
	Facts    *expr.Object `json:"-"`
	Forks    ForkPolicy   `json:"forks"`
	// DefaultPermissions is read or write, for the token of a job whose workflow sets none.
	DefaultPermissions string `json:"default_permissions"`
	// Problem is why it could not be fetched last time.
	Problem string        `json:"problem,omitempty"`
	Created database.Time `json:"created_at"`
}

// Key is the name under which its artifacts and caches are kept.
func (r Repository) Key() string { return strings.ToLower(r.Name) }

// DefaultRef is the full name of the default branch.
func (r Repository) DefaultRef() string { return "refs/heads/" + r.DefaultBranch }

func repositories(ctx context.Context, q database.Querier, condition string, args ...any) ([]Repository, error) {
	return database.Rows(ctx, q, func(r *Repository) []any {
		return []any{
			&r.ID, &r.Name, &r.URL, &r.Credentials, &r.DefaultBranch, &r.Priority, &r.PollSeconds, &r.SharesActions, &r.Public, &r.Problem, &r.Created,
			&r.ForgeID, database.JSON(&r.Facts), &r.Forks, &r.DefaultPermissions, &r.Forge, &r.ForgeURL,
		}
	}, `SELECT id, name, url, credentials, default_branch, priority, poll_seconds, shares_actions, public, problem, created_at, forge_id, forge_facts, forks, default_permissions,
			COALESCE((SELECT f.name FROM forges f WHERE f.id = forge_id), ''), COALESCE((SELECT f.url FROM forges f WHERE f.id = forge_id), '') FROM repositories WHERE `+condition, args...)
}

// Repositories lists them all, by name.
func Repositories(ctx context.Context, q database.Querier) ([]Repository, error) {
	return repositories(ctx, q, `TRUE ORDER BY name_key`)
}

// RepositoryNamed finds one, ignoring case.
func RepositoryNamed(ctx context.Context, q database.Querier, name string) (Repository, error) {
	found, err := repositories(ctx, q, `name_key = $1`, strings.ToLower(name))
	return database.First(found, err, usererr.NotFound.Errorf("this server has no repository '%.200s'", name))
}

// RepositoryByID finds one.
func RepositoryByID(ctx context.Context, q database.Querier, id int64) (Repository, error) {
	found, err := repositories(ctx, q, `id = $1`, id)
	return database.First(found, err, usererr.NotFound.Errorf("the repository has been removed"))
}

// Insert adds the repository.
func (r Repository) Insert(tx *database.Tx) error {
	if !tx.Change(`
		INSERT INTO repositories (id, name, name_key, url, credentials, default_branch, priority, poll_seconds, shares_actions, created_at, public)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) ON CONFLICT DO NOTHING`,
		r.ID, r.Name, r.Key(), r.URL, r.Credentials, r.DefaultBranch, r.Priority, r.PollSeconds, r.SharesActions, r.Created, r.Public) {
		return r.ErrExists()
	}
	r.Update(tx)
	return nil
}

// ErrExists refuses to add the repository again.
func (r Repository) ErrExists() error {
	return usererr.Conflict.Errorf("this server has %s already; 'baton repo set' changes it", r.Name)
}

// Update stores what an administrator can change.
func (r Repository) Update(tx *database.Tx) {
	tx.Exec(`
		UPDATE repositories SET url = $2, credentials = $3, priority = $4, poll_seconds = $5, shares_actions = $6, public = $7,
			forge_id = $8, forge_facts = $9, forks = $10, default_permissions = $11 WHERE id = $1`,
		r.ID, r.URL, r.Credentials, r.Priority, r.PollSeconds, r.SharesActions, r.Public, r.ForgeID, database.JSON(r.Facts), r.Forks, r.DefaultPermissions)
	tx.Exec(`DELETE FROM checks WHERE forge_id <> $2 AND run_id IN (SELECT id FROM runs WHERE repository_id = $1)`, r.ID, r.ForgeID)
}

// Delete removes the repository's rows.
func (r Repository) Delete(tx *database.Tx) {
	tx.Exec(`DELETE FROM repositories WHERE id = $1`, r.ID)
	secrets.Drop(tx, secrets.Of(r.Name))
}

// Refs returns the commit of each branch and tag, as last acted on.
func (r Repository) Refs(ctx context.Context, q database.Querier) (map[string]string, error) {
	pairs, err := database.Rows(ctx, q, func(pair *[2]string) []any {
		return []any{&pair[0], &pair[1]}
	}, `SELECT name, commit_id FROM refs WHERE repository_id = $1`, r.ID)
	refs := make(map[string]string, len(pairs))
	for _, pair := range pairs {
		refs[pair[0]] = pair[1]
	}
	return refs, err
}

// Tip returns the commit of one ref, or "".
func (r Repository) Tip(ctx context.Context, q database.Querier, ref string) (string, error) {
	return database.Value[string](ctx, q, `SELECT commit_id FROM refs WHERE repository_id = $1 AND name = $2`, r.ID, ref)
}

// MoveRef records a push, and reports false if the ref was not at before. No commit is "".
func (r Repository) MoveRef(tx *database.Tx, ref, before, after string) bool {
	switch {
	case before == "":
		return tx.Change(`INSERT INTO refs (repository_id, name, commit_id) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, r.ID, ref, after)
	case after == "":
		return tx.Change(`DELETE FROM refs WHERE repository_id = $1 AND name = $2 AND commit_id = $3`, r.ID, ref, before)
	}
	return tx.Change(`UPDATE refs SET commit_id = $4 WHERE repository_id = $1 AND name = $2 AND commit_id = $3`, r.ID, ref, before, after)
}

// Exposure is what the web pages show of a repository to whoever has not signed in.
type Exposure string

// The exposures. Logs include all else that a job wrote, and its artifacts.
const (
	PublicNothing Exposure = "nothing"
	PublicRuns    Exposure = "runs"
	PublicLogs    Exposure = "logs"
)

// Exposures lists them all.
func Exposures() []Exposure { return []Exposure{PublicNothing, PublicRuns, PublicLogs} }
