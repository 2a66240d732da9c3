package cache

import (
	"baton/internal/workflow/expr"
	"slices"
)

// The values of `cache-mode`.
const (
	modeNone      = "none"
	modeRead      = "read"
	modeWrite     = "write"
	modeWriteOnly = "write-only"
)

// Access is what one job may do with the cache.
type Access struct {
	// Mode is the `cache-mode` that the job has in effect.
	Mode string
	// Reads lists the scopes to search, in order. Write is empty for a job that may not save.
	Reads []string
	Write string
}

// AccessOf works out a job's access from its github context, and from the `cache-mode` of
// each workflow from the outermost to its own; "" stands for one that sets none.
func AccessOf(github expr.Value, modes []string) Access {
	event := github.At("event_name").String()
	ref := github.At("ref").String()
	trunk := "refs/heads/" + github.At("event", "repository", "default_branch").String()
	readScopes := []string{ref}
	if base := github.At("base_ref").String(); base != "" {
		readScopes = append(readScopes, "refs/heads/"+base)
	}
	readScopes = slices.Compact(append(readScopes, trunk))
	writeScope := ref
	writesByDefault := ref != trunk || isTrusted(event)
	if event == "pull_request_target" {
		// Its ref is the base branch, and GitHub would let it write there. Here it gets a scope of its own.
		writeScope = "refs/pull/" + github.At("event", "pull_request", "number").String() + "/target"
		readScopes = slices.Insert(readScopes, 0, writeScope)
		writesByDefault = false
	}

	reads, writes := allowedBy(modes, writesByDefault)
	switch {
	case reads && writes:
		return Access{Mode: modeWrite, Reads: readScopes, Write: writeScope}
	case reads:
		return Access{Mode: modeRead, Reads: readScopes}
	case writes:
		return Access{Mode: modeWriteOnly, Write: writeScope}
	default:
		return Access{Mode: modeNone}
	}
}

// isTrusted reports whether an event may write the default branch's scope, which every branch reads, without a `cache-mode`.
func isTrusted(event string) bool {
	switch event {
	case "push", "delete", "schedule", "registry_package", "page_build":
		return true
	case "workflow_dispatch", "workflow_call", "repository_dispatch":
		return true
	default:
		return false
	}
}

// allowedBy returns what all of the modes allow.
// The first mode that is set replaces the default, and the later ones only narrow it.
func allowedBy(modes []string, writesByDefault bool) (reads, writes bool) {
	reads = true
	writes = true
	declared := false
	for _, mode := range modes {
		if mode == "" {
			continue
		}
		declared = true
		reads = reads && (mode == modeRead || mode == modeWrite)
		writes = writes && (mode == modeWrite || mode == modeWriteOnly)
	}
	if !declared {
		return true, writesByDefault
	}
	return reads, writes
}
