// Package dotenv reads files of NAME=value lines. Nothing in a value is expanded,
// and no error quotes a line, since the values are often secrets.
package dotenv

import (
	"baton/internal/workflow/expr"
	"fmt"
	"strings"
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
			name, _, assigns := strings.Cut(line, "=")
			start := len(name) + 1
			name = strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(name), "export "))
			if !assigns || !expr.IsName(name) {
				return nil, fmt.Errorf("%s:%d:1: expected NAME=value, with letters, digits and _ in the name; put a value of several lines in quotes", file, number)
			}
			value, size, problem := readValue(text[start:])
			if problem != "" {
				return nil, fmt.Errorf("%s:%d:%d: %s", file, number, start+1, problem)
			}
			values[name] = value
			consumed = start + size
		}
		number += strings.Count(text[:consumed], "\n") + 1
		text = strings.TrimPrefix(text[consumed:], "\n")
	}
	return values, nil
}

// readValue returns the value at the start of text, and how far its last line reaches.
func readValue(text string) (value string, size int, problem string) {
	line, _, _ := strings.Cut(text, "\n")
	start := len(line) - len(strings.TrimLeft(line, " \t"))
	if start == len(line) || line[start] != '"' && line[start] != '\'' {
		value, _, _ = strings.Cut(line, " #")
		value, _, _ = strings.Cut(value, "\t#")
		return strings.TrimSpace(value), len(line), ""
	}
	quote := text[start]
	var out strings.Builder
	for i := start + 1; i < len(text); i++ {
		switch c := text[i]; {
		case c == quote:
			after, _, _ := strings.Cut(text[i+1:], "\n")
			if rest := strings.TrimSpace(after); rest != "" && rest[0] != '#' {
				return "", 0, "there is text after the value's closing quote; use the other kind of quotes around it"
			}
			return out.String(), i + 1 + len(after), ""
		case c == '\\' && quote == '"' && i+1 < len(text) && strings.IndexByte(`n"\`, text[i+1]) >= 0:
			i++
			out.WriteString(strings.Replace(text[i:i+1], "n", "\n", 1))
		default:
			out.WriteByte(c)
		}
	}
	return "", 0, "the value's quote is never closed"
}
