package schema

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// Text pasted from a page can have a no-break space after a key, which YAML reads as part of a word.
const (
	gluedKey     = ":\u00a0"
	gluedKeyHint = "a no-break space follows a ':'; type a plain one"
)

// syntaxProblem turns an error of the YAML library into a Problem, with a hint for the usual mistakes.
func syntaxProblem(file, text string, err error) Problem {
	loadErr, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return Problem{Pos: startOf(file), Message: "Invalid YAML: " + err.Error()}
	}
	p := Problem{
		Pos:     Pos{File: file, Line: loadErr.Mark.Line, Col: loadErr.Mark.Column},
		Message: "Invalid YAML: " + loadErr.Message,
	}
	if p.Pos.Line == 0 { // The library gives no position for a bad character.
		p.Pos = firstBadCharacter(file, text)
		p.Hint = "save the file as plain UTF-8 text"
		return p
	}
	if context := loadErr.ContextMark; context.Line != 0 && context.Line != p.Pos.Line {
		p.Message += fmt.Sprintf(" (%s that starts on line %d)", loadErr.ContextMsg, context.Line)
	}

	var line, before string
	if lines := strings.Split(text, "\n"); p.Pos.Line <= len(lines) {
		line = lines[p.Pos.Line-1]
		before = lines[max(p.Pos.Line-2, 0)]
	}
	switch unindented := strings.TrimLeft(line, " "); {
	case strings.HasPrefix(unindented, "\t"):
		p.Message = "Invalid YAML: this line is indented with a tab"
		p.Hint = "indent with spaces"
	case strings.HasPrefix(unindented, "\u00a0"):
		p.Message = "Invalid YAML: this line is indented with a no-break space"
		p.Hint = "indent with plain spaces"
	case strings.Contains(before+line, gluedKey):
		p.Hint = gluedKeyHint
	case strings.Contains(loadErr.ContextMsg, "alias"), strings.HasPrefix(loadErr.Message, "unknown anchor"):
		p.Hint = "quote text that starts with '*'"
	case strings.HasPrefix(loadErr.Message, "mapping values are not allowed"):
		p.Hint = "check the indentation, and quote text that contains ': '"
	case strings.HasPrefix(loadErr.Message, "did not find expected key"), strings.Contains(loadErr.Message, "'-' indicator"):
		p.Hint = "check the indentation, and quote text that starts with a quote or a bracket"
	}
	return p
}

func firstBadCharacter(file, text string) Pos {
	pos := startOf(file)
	for _, r := range text {
		switch {
		case r == '\n':
			pos.Line++
			pos.Col = 1
		case r == utf8.RuneError, unicode.IsControl(r) && !unicode.IsSpace(r):
			return pos
		default:
			pos.Col++
		}
	}
	return startOf(file)
}
