package git

import (
	"context"
	"maps"
	"slices"
	"strings"
)

// A mirror keeps a ref in a file of the ref's name. These leave room for ".lock", and for the mirror's own path.
const (
	maxRefPart = 250
	maxRefName = 3500
)

func isTooLongForAFile(ref string) bool {
	isTooLong := func(part string) bool { return len(part) > maxRefPart }
	return len(ref) > maxRefName || slices.ContainsFunc(strings.Split(ref, "/"), isTooLong)
}

// Refs asks for the commit of each branch and tag, and for the default branch, which an empty repository does not name.
// It leaves out the refs whose names no mirror can hold.
func (u Upstream) Refs(ctx context.Context) (refs map[string]string, defaultBranch string, err error) {
	refs, defaultBranch, err = u.allRefs(ctx)
	maps.DeleteFunc(refs, func(ref, _ string) bool { return isTooLongForAFile(ref) })
	return refs, defaultBranch, err
}

// exclusions returns the refspecs that keep a fetch from the refs whose names no mirror can hold.
func (u Upstream) exclusions(ctx context.Context) []string {
	refs, _, _ := u.allRefs(ctx) // With none, the fetch's own failure stands.
	var refspecs []string
	for ref := range refs {
		if isTooLongForAFile(ref) {
			refspecs = append(refspecs, "^"+ref)
		}
	}
	return refspecs
}
