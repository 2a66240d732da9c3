package repos

import (
	"baton/internal/storage/database"
	"context"
)

// ForgeKind says how the server talks to a repository's forge.
type ForgeKind string

// These are the kinds of forge. Gitea includes Forgejo.
const (
	GitHubApp   ForgeKind = "github-app"
	GitHubToken ForgeKind = "github"
	Gitea       ForgeKind = "gitea"
)

// ForkPolicy is what becomes of a fork's pull request.
type ForkPolicy string

// A fork's pull request waits for an approval, runs at once, or starts nothing.
const (
	ApproveForks ForkPolicy = "approve"
	RunForks     ForkPolicy = "run"
	IgnoreForks  ForkPolicy = "ignore"
)

// Forge is what ForgeByID tells of a forge.
type Forge struct{ Kind ForgeKind }

// ForgeByID returns the kind of a forge. A Repository has the same in ForgeKind, which costs no query.
func ForgeByID(ctx context.Context, q database.Querier, id int64) (Forge, error) {
	kind, err := database.Value[ForgeKind](ctx, q, `SELECT kind FROM forges WHERE id = $1`, id)
	return Forge{Kind: kind}, err
}
