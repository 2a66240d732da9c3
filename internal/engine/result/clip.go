package result

import (
	"baton/internal/base/clip"
	"slices"
)

// First returns a copy of the first n of some things, or of all if they are fewer.
func First[T any](things []T, n int) []T { return slices.Clone(things[:min(len(things), n)]) }

// Clipped returns a copy of a fault with no more than a number of entries in each list, and of bytes in each text.
// For nil, it returns nil.
func (f *Fault) Clipped(entries, size int) *Fault {
	if f == nil {
		return nil
	}
	clipped := *f
	clipped.Evidence = First(f.Evidence, entries)
	clipped.Tests = First(f.Tests, entries)
	clipped.Errors = First(f.Errors, entries)
	clipped.Changes = First(f.Changes, entries)
	for _, text := range append(clipped.Texts(), &clipped.Location, &clipped.Signature) {
		*text = clip.Text(*text, size)
	}
	return &clipped
}
