package repos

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
