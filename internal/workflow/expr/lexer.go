package expr

import (
	"math"
	"strings"
	"unicode"
)

type tokenKind uint8

const (
	tokenEnd tokenKind = iota
	tokenInvalid
	tokenSymbol // punctuation or an operator
	tokenLiteral
	tokenName
)

type token struct {
	kind    tokenKind
	text    string
	offset  int
	literal Value
}

func (t token) is(symbol string) bool { return t.kind == tokenSymbol && t.text == symbol }

// endsOperand reports whether a dot after t selects a member, and so starts no number.
func (t token) endsOperand() bool {
	return t.kind == tokenName || t.kind == tokenLiteral || t.is(")") || t.is("]") || t.is("*") || t.is(".")
}

// nextToken reads the token that follows previous.
func nextToken(source string, previous token) token {
	rest := strings.TrimLeftFunc(source[previous.offset+len(previous.text):], unicode.IsSpace)
	t := scan(rest, previous)
	t.offset = len(source) - len(rest)
	return t
}

func scan(rest string, previous token) token {
	if rest == "" {
		return token{kind: tokenEnd}
	}
	if len(rest) > 1 {
		switch rest[:2] {
		case "==", "!=", "<=", ">=", "&&", "||":
			return token{kind: tokenSymbol, text: rest[:2]}
		}
	}
	first := rest[0]
	switch {
	case strings.IndexByte("()[],*!<>", first) >= 0, first == '.' && previous.endsOperand():
		return token{kind: tokenSymbol, text: rest[:1]}
	case first == '\'':
		return scanString(rest)
	case strings.IndexByte("0123456789+-.", first) >= 0:
		text := word(rest, "()[],!<>=&|")
		if n := parseNumber(text); !math.IsNaN(n) {
			return token{kind: tokenLiteral, text: text, literal: Number(n)}
		}
		return token{kind: tokenInvalid, text: text}
	}
	text := word(rest, "()[],!<>=&|.")
	if !IsName(text) {
		return token{kind: tokenInvalid, text: text}
	}
	if literal, ok := keyword(text); ok && !previous.is(".") {
		return token{kind: tokenLiteral, text: text, literal: literal}
	}
	return token{kind: tokenName, text: text}
}

// word returns the first byte of s and what follows it up to a space or a boundary.
func word(s, boundaries string) string {
	end := strings.IndexFunc(s[1:], func(r rune) bool {
		return unicode.IsSpace(r) || strings.ContainsRune(boundaries, r)
	})
	if end < 0 {
		return s
	}
	return s[:end+1]
}

func scanString(rest string) token {
	for i := 1; i < len(rest); i++ {
		switch {
		case rest[i] != '\'':
		case i+1 < len(rest) && rest[i+1] == '\'':
			i++
		default:
			text := strings.ReplaceAll(rest[1:i], "''", "'")
			return token{kind: tokenLiteral, text: rest[:i+1], literal: String(text)}
		}
	}
	return token{kind: tokenInvalid, text: rest}
}

func keyword(text string) (Value, bool) {
	switch text {
	case "null":
		return Value{}, true
	case "true", "false":
		return Bool(text == "true"), true
	case "NaN", "Infinity":
		return Number(parseNumber(text)), true
	}
	return Value{}, false
}

// IsName reports whether s is a legal property name, which job and step ids must also be.
func IsName(s string) bool {
	for i, c := range []byte(s) {
		letter := c == '_' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
		inner := c == '-' || '0' <= c && c <= '9'
		if !letter && (i == 0 || !inner) {
			return false
		}
	}
	return s != ""
}
