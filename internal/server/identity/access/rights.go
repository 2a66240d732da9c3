// Package access says who may do what on a server, and records what they did. It keeps tokens, sessions and the audit log.
package access

import (
	"baton/internal/base/usererr"
	"baton/internal/server/repos"
	"slices"
)

// Role is what a token may do.
type Role string

// Each of the first three roles includes those before it. A runner's token is good for nothing but running jobs.
const (
	Read   Role = "read"
	Write  Role = "write"
	Admin  Role = "admin"
	Runner Role = "runner"
)

// Roles lists all of the roles.
func Roles() []Role { return []Role{Read, Write, Admin, Runner} }

// Allows reports whether the role includes another.
func (r Role) Allows(needed Role) bool {
	if needed == Runner {
		return r == Runner
	}
	ranks := []Role{Read, Write, Admin}
	return slices.Index(ranks, r) >= slices.Index(ranks, needed)
}

// ErrSignIn refuses a page to someone who has not signed in.
var ErrSignIn = usererr.Unauthenticated.Errorf("sign in to see this")

// Caller is whoever makes a request. The API and the pages decide nothing about rights themselves: they ask a Caller.
type Caller struct {
	// Token has no role if nobody has signed in.
	Token Token
	// OnPage says that the request is for a web page. Only the pages show public repositories to strangers.
	OnPage bool
}

// May reports whether the caller has a role.
func (c Caller) May(role Role) bool { return c.Token.Role.Allows(role) }

// Require returns the refusal for a caller who lacks a role, or nil.
func (c Caller) Require(role Role) error {
	switch {
	case c.May(role):
		return nil
	case !c.OnPage:
		const refusal = "this needs a token with the role %s, and '%s' has the role %s"
		return usererr.Forbidden.Errorf(refusal, role, c.Token.Name, c.Token.Role)
	case c.Token.Role == "":
		return ErrSignIn
	default:
		return usererr.Forbidden.Errorf("this needs the role %s, and you have the role %s", role, c.Token.Role)
	}
}

// Sees reports whether the caller may see as much of a repository as wanted.
func (c Caller) Sees(repository repos.Repository, wanted repos.Exposure) bool {
	return c.May(Read) || c.OnPage && repository.Public.Includes(wanted)
}

// RequireSight returns the refusal for a caller who may not see as much of a repository as wanted, or nil.
// The refusal does not tell whether the repository exists.
func (c Caller) RequireSight(repository repos.Repository, wanted repos.Exposure) error {
	switch {
	case c.Sees(repository, wanted):
		return nil
	case c.OnPage:
		return ErrSignIn
	default:
		return c.Require(Read)
	}
}

// MayReview reports whether the caller may review a deployment under some rules, in a run that starter began.
func (c Caller) MayReview(rules repos.Rules, starter string) bool {
	return c.May(Write) && rules.MayReview(c.Token.Name, starter) == ""
}
