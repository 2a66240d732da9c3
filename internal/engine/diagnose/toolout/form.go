// Package toolout reads what particular tools say: which tests failed, and where a compiler found an error.
// It only sharpens what package rank finds in the output of any tool.
package toolout

import (
	"regexp"
	"strings"
)

// form is one kind of line that a tool prints. The groups of its pattern are named for the fields of parts.
type form struct {
	// reason says which tools print it.
	reason string
	// hint is a text that each such line has. A line without it is spared the pattern.
	hint    string
	pattern func() *regexp.Regexp
	example string
}

// parts are what a form finds in a line.
type parts struct {
	// name is that of a test. If the tool gives the test's method apart from its class, name is the class.
	name   string
	method string
	// place is a file with its line. If the tool gives the line apart from the file, place is the file.
	place   string
	line    string
	message string
}

// match reads a line, and reports whether it has the form. Groups of the same name are joined.
func (f form) match(line string) (parts, bool) {
	if !strings.Contains(line, f.hint) {
		return parts{}, false
	}
	var found parts
	groups := f.pattern().FindStringSubmatch(line)
	for i, text := range groups {
		switch f.pattern().SubexpNames()[i] {
		case "name":
			found.name += text
		case "method":
			found.method += text
		case "line":
			found.line += text
		case "place":
			found.place += text
		case "message":
			found.message += text
		}
	}
	return found, groups != nil
}
