// Package dotenv reads files of NAME=value lines. Nothing in a value is expanded,
// and no error quotes a line, since the values are often secrets.
package dotenv

import (
	"baton/internal/workflow/expr"
	"errors"
	"fmt"
	"strings"
)

var (
	errNoAssignment = errors.New("expected NAME=value, with letters, digits and _ in the name; " +
		"put a value of several lines in quotes")
	errAfterQuote = errors.New("there is text after the value's closing quote; use the other kind of quotes around it")
	errOpenQuote  = errors.New("the value's quote is never closed")
)

// Parse reads a file's text. A value may be quoted, and then span lines; in double
// quotes \n, \" and \\ are escapes. Outside quotes, " #" starts a comment.
func Parse(file, text string) (map[string]string, error) {
	values := map[string]string{}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	for number := 1; text != ""; {
		line, _, _ := strings.Cut(text, "\n")
		consumed := len(line)
		if trimmed := strings.TrimSpace(line); trimmed != "" && trimmed[0] != '#' {
			name, valueStart, err := readName(line)
			if err != nil {
				return nil, fmt.Errorf("%s:%d:1: %w", file, number, err)
			}
			value, size, err := readValue(text[valueStart:])
			if err != nil {
				return nil, fmt.Errorf("%s:%d:%d: %w", file, number, valueStart+1, err)
			}
			values[name] = value
			consumed = valueStart + size
		}

		number += strings.Count(text[:consumed], "\n") + 1
		text = strings.TrimPrefix(text[consumed:], "\n")
	}
	return values, nil
}

// readName returns the name that a line assigns to, and where its value starts.
func readName(line string) (name string, valueStart int, err error) {
	before, _, assigns := strings.Cut(line, "=")
	name = strings.TrimPrefix(strings.TrimSpace(before), "export ")
	name = strings.TrimSpace(name)
	if !assigns || !expr.IsName(name) {
		return "", 0, errNoAssignment
	}
	return name, len(before) + len("="), nil
}

// readValue returns the value at the start of text, and how many bytes there are up to the end of its last line.
func readValue(text string) (value string, size int, err error) {
	line, _, _ := strings.Cut(text, "\n")
	unindented := strings.TrimLeft(line, " \t")
	if strings.HasPrefix(unindented, `"`) || strings.HasPrefix(unindented, "'") {
		return readQuoted(text, len(line)-len(unindented))
	}
	value, _, _ = strings.Cut(line, " #")
	value, _, _ = strings.Cut(value, "\t#")
	return strings.TrimSpace(value), len(line), nil
}

// readQuoted is readValue for a value whose opening quote is at start.
func readQuoted(text string, start int) (value string, size int, err error) {
	quote := text[start]
	hasEscapes := quote == '"'
	var out strings.Builder
	for i := start + 1; i < len(text); i++ {
		switch rest := text[i:]; {
		case rest[0] == quote:
			after, _, _ := strings.Cut(rest[1:], "\n")
			if trailing := strings.TrimSpace(after); trailing != "" && trailing[0] != '#' {
				return "", 0, errAfterQuote
			}
			return out.String(), i + 1 + len(after), nil
		case hasEscapes && strings.HasPrefix(rest, `\n`):
			out.WriteByte('\n')
			i++
		case hasEscapes && (strings.HasPrefix(rest, `\"`) || strings.HasPrefix(rest, `\\`)):
			out.WriteByte(rest[1])
			i++
		default:
			out.WriteByte(rest[0])
		}
	}
	return "", 0, errOpenQuote
}
