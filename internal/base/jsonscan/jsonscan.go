// Package jsonscan looks at JSON text without decoding it. Decoded, an array of small values takes thirty times its size.
package jsonscan

import (
	"bytes"
	"iter"
)

// outsideStrings yields each byte that is no part of a string, with its index.
func outsideStrings(text []byte) iter.Seq2[int, byte] {
	return func(yield func(int, byte) bool) {
		inString := false
		for i := 0; i < len(text); i++ {
			switch {
			case text[i] == '"':
				inString = !inString
			case inString && text[i] == '\\':
				i++
			case !inString && !yield(i, text[i]):
				return
			}
		}
	}
}

// Values counts the values in a text, at every depth. An empty array or object counts as two.
func Values(text []byte) int {
	count := 1
	for _, b := range outsideStrings(text) {
		if b == ',' || b == '[' || b == '{' {
			count++
		}
	}
	return count
}

// EmptyArrays returns a copy of a valid text, in which every array that is the value of a key has lost its items.
func EmptyArrays(text []byte, key string) []byte {
	member := []byte(`"` + key + `":`)
	var kept []byte
	for {
		before, after, found := bytes.Cut(text, member)
		kept = append(kept, before...)
		if !found {
			return kept
		}
		kept = append(kept, member...)
		text = bytes.TrimSpace(after)
		if bytes.HasPrefix(text, []byte("[")) {
			kept = append(kept, "[]"...)
			text = text[arrayLength(text):]
		}
	}
}

// arrayLength returns how many bytes the array at the start of a text takes.
func arrayLength(text []byte) int {
	depth := 0
	for i, b := range outsideStrings(text) {
		switch b {
		case '[':
			depth++
		case ']':
			depth--
		}
		if depth == 0 {
			return i + 1
		}
	}
	return len(text)
}
