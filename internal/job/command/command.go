// Package command parses what a step says to its runner: workflow commands in
// its output, and the files behind GITHUB_ENV and its kin.
package command

import (
	"bytes"
	"strings"
)

// Command is one `::name key=value::data` line.
type Command struct {
	// Name and the keys of Properties are in lower case.
	Name       string
	Properties map[string]string
	Data       string
}

// MayHold reports whether text could hold a command, much faster than parsing its lines.
func MayHold(text []byte) bool {
	return bytes.Contains(text, []byte("::")) || bytes.Contains(text, []byte("##["))
}

// Parse reads a line without its end. Only a name that known accepts makes it a command.
func Parse(line []byte, known func(name string) bool) (Command, bool) {
	if rest, ok := bytes.CutPrefix(bytes.TrimLeft(line, " \t"), []byte("::")); ok {
		if head, data, closed := strings.Cut(string(rest), "::"); closed {
			if c, ok := parseHead(head, ",", known, "%3A", ":", "%2C", ","); ok {
				c.Data = unescape(data)
				return c, true
			}
		}
	}
	// The older form may stand anywhere in a line.
	if _, rest, ok := bytes.Cut(line, []byte("##[")); ok {
		if head, data, closed := strings.Cut(string(rest), "]"); closed {
			escapes := []string{"%3B", ";", "%5D", "]"}
			c, ok := parseHead(head, ";", known, escapes...)
			c.Data = unescape(data, escapes...)
			return c, ok
		}
	}
	return Command{}, false
}

func parseHead(head, separator string, known func(string) bool, escapes ...string) (Command, bool) {
	name, properties, _ := strings.Cut(head, " ")
	c := Command{Name: strings.ToLower(name)}
	if !known(c.Name) {
		return Command{}, false
	}
	c.Properties = map[string]string{}
	for property := range strings.SplitSeq(properties, separator) {
		if key, value, _ := strings.Cut(strings.TrimSpace(property), "="); value != "" {
			c.Properties[strings.ToLower(key)] = unescape(value, escapes...)
		}
	}
	return c, true
}

func unescape(text string, extra ...string) string {
	if !strings.Contains(text, "%") {
		return text
	}
	return strings.NewReplacer(append([]string{"%0D", "\r", "%0A", "\n", "%25", "%"}, extra...)...).Replace(text)
}
