// Package shellwords splits and joins command lines by the rules of GitHub's runner.
package shellwords

import (
	"errors"
	"strings"
)

// Split splits a command line as .NET does for GitHub's runner: only double quotes group.
func Split(line string) ([]string, error) {
	var words []string
	var word strings.Builder
	quoted := false
	started := false
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == '\\' && strings.HasPrefix(line[i+1:], `"`):
			word.WriteByte('"')
			i = i + 1
			started = true
		case c == '"':
			quoted = !quoted
			started = true
		case quoted || !strings.ContainsRune(" \t\r\n", rune(c)):
			word.WriteByte(c)
			started = true
		case started:
			words = append(words, word.String())
			started = false
			word.Reset()
		}
	}
	if quoted {
		return nil, errors.New("a double quote is not closed")
	}
	if started {
		words = append(words, word.String())
	}
	return words, nil
}

// Join is the inverse of Split, for words that do not end in a backslash.
func Join(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = word
		if word == "" || strings.ContainsAny(word, " \t\r\n\"'$&;|<>()*?#~`") {
			quoted[i] = `"` + strings.ReplaceAll(word, `"`, `\"`) + `"`
		}
	}
	return strings.Join(quoted, " ")
}
