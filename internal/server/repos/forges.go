package repos

import (
	"baton/internal/base/usererr"
	"baton/internal/storage/database"
	"context"
	"strings"
)

// ForgeKind says how the server talks to a forge.
type ForgeKind string

// The kinds. Gitea includes Forgejo.
const (
	GitHubApp   ForgeKind = "github-app"
	GitHubToken ForgeKind = "github"
	Gitea       ForgeKind = "gitea"
)

// Forge is a connection to one. Its JSON is stable.
type Forge struct {
	ID   int64     `json:"id"`
	Name string    `json:"name"`
	Kind ForgeKind `json:"kind"`
	URL  string    `json:"url"`
	// Credentials are sealed.
	Credentials string `json:"-"`
	// Problem is why the last check could not be published.
	Problem string `json:"problem,omitempty"`
	// Unsent counts the checks in which it is behind.
	Unsent   int           `json:"unsent"`
	CaughtUp database.Time `json:"caught_up_at"`
	Created  database.Time `json:"created_at"`
}

func forges(ctx context.Context, q database.Querier, condition string, args ...any) ([]Forge, error) {
	return database.Rows(ctx, q, func(f *Forge) []any {
		return []any{&f.ID, &f.Name, &f.Kind, &f.URL, &f.Credentials, &f.Problem, &f.CaughtUp, &f.Created}
	}, `SELECT id, name, kind, url, credentials, problem, caught_up_at, created_at FROM forges WHERE `+condition, args...)
}

// Forges lists them all, by name. Only it fills in Unsent.
func Forges(ctx context.Context, q database.Querier) ([]Forge, error) {
	all, err := forges(ctx, q, `TRUE ORDER BY name`)
	for i := 0; i < len(all) && err == nil; i++ {
		all[i].Unsent, err = database.Value[int](ctx, q, `SELECT COUNT(*) FROM checks WHERE forge_id = $1 AND due_at IS NOT NULL`, all[i].ID)
	}
	return all, err
}

// ForgeNamed finds one, ignoring case.
func ForgeNamed(ctx context.Context, q database.Querier, name string) (Forge, error) {
	found, err := forges(ctx, q, `name = $1`, strings.ToLower(name))
	return database.First(found, err, usererr.NotFound.Errorf("this server has no forge '%.100s'; 'baton forge list' lists them", name))
}

// ForgeByID finds one.
func ForgeByID(ctx context.Context, q database.Querier, id int64) (Forge, error) {
	found, err := forges(ctx, q, `id = $1`, id)
	return database.First(found, err, usererr.NotFound.Errorf("the repository is connected to no forge"))
}

// Repositories lists those that are connected to the forge.
func (f Forge) Repositories(ctx context.Context, q database.Querier) ([]Repository, error) {
	return repositories(ctx, q, `forge_id = $1 ORDER BY name_key`, f.ID)
}

// ForkPolicy is what becomes of a fork's pull request.
type ForkPolicy string

// The policies.
const (
	ApproveForks ForkPolicy = "approve"
	RunForks     ForkPolicy = "run"
	IgnoreForks  ForkPolicy = "ignore"
)
