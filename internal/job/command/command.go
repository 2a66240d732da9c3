// Package command parses what a step says to its runner: workflow commands in
// its output, and command files such as GITHUB_ENV.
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
	if c, ok := parseCurrentForm(line, known); ok {
		return c, true
	}
	return parseOlderForm(line, known)
}

// parseCurrentForm reads `::name key=value,key=value::data`, which only blanks may come before.
func parseCurrentForm(line []byte, known func(string) bool) (Command, bool) {
	rest, ok := bytes.CutPrefix(bytes.TrimLeft(line, " \t"), []byte("::"))
	if !ok {
		return Command{}, false
	}
	head, data, closed := strings.Cut(string(rest), "::")
	if !closed {
		return Command{}, false
	}
	c, ok := parseHead(head, ",", known, "%3A", ":", "%2C", ",")
	if !ok {
		return Command{}, false
	}
	c.Data = unescape(data)
	return c, true
}

// parseOlderForm reads `##[name key=value;key=value]data`, which may stand anywhere in a line.
func parseOlderForm(line []byte, known func(string) bool) (Command, bool) {
	_, rest, ok := bytes.Cut(line, []byte("##["))
	if !ok {
		return Command{}, false
	}
	head, data, closed := strings.Cut(string(rest), "]")
	if !closed {
		return Command{}, false
	}
	escapes := []string{"%3B", ";", "%5D", "]"}
	c, ok := parseHead(head, ";", known, escapes...)
	if !ok {
		return Command{}, false
	}
	c.Data = unescape(data, escapes...)
	return c, true
}

// parseHead reads a command's name and properties. The escapes are pairs of a code and the text that it stands for.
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

// unescape decodes line ends and the percent sign, and the extra pairs of a code and its text.
func unescape(text string, extra ...string) string {
	if !strings.Contains(text, "%") {
		return text
	}
	return strings.NewReplacer(append([]string{"%0D", "\r", "%0A", "\n", "%25", "%"}, extra...)...).Replace(text)
}
