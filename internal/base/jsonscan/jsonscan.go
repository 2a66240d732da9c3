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

// CutArrays returns a copy of a valid text, in which every array that is the value of a key has only its first items.
func CutArrays(text []byte, key string, items int) []byte {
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
			cut, end := boundsInArray(text, items)
			kept = append(kept, text[:cut]...)
			text = text[end:]
		}
	}
}

// boundsInArray returns where the first items of the array at the start of a text end, and where its closing bracket is.
func boundsInArray(text []byte, items int) (cut, end int) {
	cut = len(text)
	if items == 0 {
		cut = len("[")
	}
	depth := 0
	for i, b := range outsideStrings(text) {
		switch {
		case b == '[' || b == '{':
			depth++
		case b == ']' || b == '}':
			depth--
		case b == ',' && depth == 1:
			items--
			if items == 0 {
				cut = i
			}
		}
		if depth == 0 {
			return min(cut, i), i
		}
	}
	return cut, len(text)
}
