// Package pattern holds regular expressions that compile on first use, and tables of them with a reason and an example each.
package pattern

import (
	"fmt"
	"regexp"
	"sync"
)

// Lazy returns a function that compiles text on its first call, so that a command that never needs it does not pay for it.
// The text must be a valid regular expression, so it cannot come from a user.
func Lazy(text string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(text) })
}

// Row is one pattern of a Table.
type Row struct {
	Pattern func() *regexp.Regexp
	// Reason says why the pattern is in its table.
	Reason string
	// Example is a text that the pattern matches.
	Example string
}

// Table lists the ways in which a text can show one thing. Each table needs a test that calls Check.
type Table []Row

// Matches reports whether the pattern of any row matches the text.
func (t Table) Matches(text string) bool {
	for _, row := range t {
		if row.Pattern().MatchString(text) {
			return true
		}
	}
	return false
}

// Check returns an error for the first row that lacks a reason or does not match its own example.
func (t Table) Check() error {
	for _, row := range t {
		if row.Reason == "" {
			return fmt.Errorf("the pattern %s has no reason", row.Pattern())
		}
		if !row.Pattern().MatchString(row.Example) {
			return fmt.Errorf("the pattern %s does not match its example %q", row.Pattern(), row.Example)
		}
	}
	return nil
}
