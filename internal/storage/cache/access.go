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
	access := Access{Reads: []string{ref}, Write: ref}
	if base := github.At("base_ref").String(); base != "" {
		access.Reads = append(access.Reads, "refs/heads/"+base)
	}
	access.Reads = slices.Compact(append(access.Reads, trunk))

	// Only these events may write where every branch reads, unless the workflow says otherwise.
	trusted := []string{"push", "workflow_dispatch", "workflow_call", "repository_dispatch", "delete", "registry_package", "page_build", "schedule"}
	reads := true
	writes := ref != trunk || slices.Contains(trusted, event)
	if event == "pull_request_target" {
		// Its ref is the base branch, and GitHub would let it write there. Here it gets a scope of its own.
		access.Write = "refs/pull/" + github.At("event", "pull_request", "number").String() + "/target"
		writes = false
		access.Reads = slices.Insert(access.Reads, 0, access.Write)
	}
	declared := false
	for _, mode := range modes {
		if mode != "" {
			reads = reads && (mode == modeRead || mode == modeWrite)
			writes = (writes || !declared) && (mode == modeWrite || mode == modeWriteOnly)
			declared = true
		}
	}
	access.Mode = map[[2]bool]string{
		{false, false}: modeNone,
		{true, false}:  modeRead,
		{true, true}:   modeWrite,
		{false, true}:  modeWriteOnly,
	}[[2]bool{reads, writes}]
	if !reads {
		access.Reads = nil
	}
	if !writes {
		access.Write = ""
	}
	return access
}
