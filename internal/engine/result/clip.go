package result

import (
	"slices"
	"strings"
)

// Clip shortens a text to a number of bytes, and marks that it has. The text that it returns shares no memory with a long one.
func Clip(text string, size int) string {
	if len(text) <= size {
		return text
	}
	const mark = "…"
	return strings.ToValidUTF8(text[:size-len(mark)], "") + mark
}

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
		*text = Clip(*text, size)
	}
	return &clipped
}
