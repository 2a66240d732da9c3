// Package rpc is the protocol between a server and its runners, most of it generated from proto/.
package rpc

// KeyHeader holds the secret by which a server tells one runner from another that has the same token.
const KeyHeader = "Baton-Runner-Key"

// MaxMessage bounds a message in either direction, and MaxLogChunk the log in one.
const (
	MaxMessage  = 32 << 20
	MaxLogChunk = 8 << 20
)

// The paths at which a job's token gets its repository, as a git remote, and an action at OWNER/NAME/COMMIT.
const (
	SourcePath  = "/source/git"
	ActionsPath = "/source/actions/"
)

// IdentityPath is where a job asks for an OpenID Connect token.
// It has a query already, since the toolkit appends "&audience=".
const IdentityPath = "/_apis/idtoken?api-version=2.0"
