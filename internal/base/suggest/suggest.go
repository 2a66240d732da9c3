// Package suggest finds the name that a user probably meant to type.
package suggest

import (
	"fmt"
	"strings"
)

// maxWord keeps the quadratic comparison away from text that is no name.
const maxWord = 100

// A candidate is close if it needs at most one edit for every lettersPerEdit letters, and at most maxEdits in all.
const (
	lettersPerEdit = 3
	maxEdits       = 3
)

// firstWordDistance is what it counts to type only the first word of a name, as in "timeout" for "timeout-minutes".
const firstWordDistance = 2

// Hint returns "did you mean 'x'?" for the closest candidate, or "" when none is close.
func Hint(word string, candidates []string) string {
	if best := Closest(word, candidates); best != "" {
		return fmt.Sprintf("did you mean '%s'?", best)
	}
	return ""
}

// Closest returns the candidate within a few edits of word, or "".
func Closest(word string, candidates []string) string {
	if word == "" || len(word) > maxWord {
		return ""
	}
	typed := strings.ToLower(word)
	best := ""
	bestDistance := min(len(word)/lettersPerEdit, maxEdits) + 1
	for _, candidate := range candidates {
		if candidate == word || len(candidate) > maxWord {
			continue
		}
		d := distance(typed, strings.ToLower(candidate))
		if strings.HasPrefix(candidate, typed+"-") {
			d = min(d, firstWordDistance)
		}
		if d < bestDistance {
			best = candidate
			bestDistance = d
		}
	}
	return best
}

// distance counts insertions, deletions, substitutions and swaps of neighbours.
func distance(a, b string) int {
	// These are the last three rows of the table of distances. They are long enough for a word that lower-casing lengthened.
	var older, previous, current [maxWord*2 + 1]int
	for j := range len(b) + 1 {
		current[j] = j
	}
	for i := 1; i <= len(a); i++ {
		older = previous
		previous = current
		current[0] = i
		for j := 1; j <= len(b); j++ {
			substitution := previous[j-1]
			if a[i-1] != b[j-1] {
				substitution++
			}
			current[j] = min(previous[j]+1, current[j-1]+1, substitution)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				current[j] = min(current[j], older[j-2]+1)
			}
		}
	}
	return current[len(b)]
}
