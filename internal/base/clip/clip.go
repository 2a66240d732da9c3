// Package clip shortens text that has no limit of its own, such as a name that an expression has built.
package clip

import "strings"

const ellipsis = "..."

// Text returns text if it has at most size bytes. Otherwise it cuts it between characters, and ends it with "...".
// The result shares no memory with a text that was cut.
func Text(text string, size int) string {
	if len(text) <= size {
		return text
	}
	return strings.ToValidUTF8(text[:size-len(ellipsis)], "") + ellipsis
}
