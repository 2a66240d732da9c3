// Package shellwords splits and joins command lines by the rules of GitHub's runner.
package shellwords

import (
	"errors"
	"strings"
)

const (
	whiteSpace = " \t\r\n"
	// needQuotes holds the characters that make Join quote a word: white space, and those that a shell would act on.
	needQuotes = whiteSpace + "\"'$&;|<>()*?#~`"
)

// Split splits a command line as .NET does for GitHub's runner: only double quotes group.
func Split(line string) ([]string, error) {
	var words []string
	var word strings.Builder
	quoted := false
	inWord := false
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == '\\' && strings.HasPrefix(line[i+1:], `"`):
			word.WriteByte('"')
			i++
			inWord = true
		case c == '"':
			quoted = !quoted
			inWord = true
		case quoted || !strings.ContainsRune(whiteSpace, rune(c)):
			word.WriteByte(c)
			inWord = true
		case inWord:
			words = append(words, word.String())
			inWord = false
			word.Reset()
		}
	}
	if quoted {
		return nil, errors.New("a double quote is not closed")
	}
	if inWord {
		words = append(words, word.String())
	}
	return words, nil
}

// Join is the inverse of Split, for words that do not end in a backslash.
func Join(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = word
		if word == "" || strings.ContainsAny(word, needQuotes) {
			quoted[i] = `"` + strings.ReplaceAll(word, `"`, `\"`) + `"`
		}
	}
	return strings.Join(quoted, " ")
}
