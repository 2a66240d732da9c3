// Package toolout reads what particular tools say: which tests failed, and where a compiler found an error.
// It only sharpens what package rank finds in the output of any tool.
package toolout

import (
	"regexp"
	"strings"
	"sync"
)

// form is one kind of line that a tool prints. Its pattern may have the groups name, place and message.
type form struct {
	// reason says which tools print it.
	reason string
	// hint is text that each such line has. It spares most lines the pattern.
	hint    string
	pattern func() *regexp.Regexp
	example string
}

// parts are what a form finds in a line.
type parts struct {
	name    string
	place   string
	message string
}

// pattern compiles on first use, so that commands that diagnose nothing do not pay for it.
func pattern(text string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(text) })
}

func (f form) match(line string) (found parts, ok bool) {
	if !strings.Contains(line, f.hint) {
		return parts{}, false
	}
	groups := f.pattern().FindStringSubmatch(line)
	for i, text := range groups {
		switch f.pattern().SubexpNames()[i] {
		case "name":
			found.name += text
		case "place":
			found.place += text
		case "message":
			found.message += text
		}
	}
	return found, groups != nil
}
