package logline

// Shape is equal for lines that differ only in their times, ids, counters and spacing.
type Shape uint64

// These are the constants of the FNV-1a hash.
const (
	hashStart = 14695981039346656037
	hashPrime = 1099511628211
)

// shapeLength is how much of a line makes its shape.
const shapeLength = 512

// ShapeOf returns the shape of a line that Unwrap has returned.
// Sketches store shapes, so a change here makes the stored ones useless.
//
// A word with a digit in it stands for any such word, and so does a temporary file's name. A lone 0 stays,
// because "0 failed" and "2 failed" say different things.
func ShapeOf(text []byte) Shape {
	text = text[:min(len(text), shapeLength)]
	hash := uint64(hashStart)
	afterNumber := false
	for i := 0; i < len(text); {
		c := text[i]
		if !isLetter(c) && !isDigit(c) {
			// Punctuation within a time, a version or an id is part of that number.
			if c > ' ' && !afterNumber && !isFiller(c) {
				hash = (hash ^ uint64(c)) * hashPrime
			}
			i++
			continue
		}

		end, varies := wordAt(text, i)
		switch {
		case !varies:
			for _, c := range text[i:end] {
				hash = (hash ^ uint64(c)) * hashPrime
			}
		case isLoneZero(text, i, end):
			hash = (hash ^ '0') * hashPrime
		case !afterNumber:
			hash = (hash ^ '1') * hashPrime
		}
		afterNumber = varies
		i = end
	}
	return Shape(hash)
}

// isFiller reports whether tools repeat a character to fill a line to its width.
func isFiller(c byte) bool {
	return c == '.' || c == '-' || c == '=' || c == '_' || c == '*' || c == '#'
}

// wordAt returns the end of the word that starts at i, and whether it differs from run to run.
func wordAt(text []byte, i int) (end int, varies bool) {
	if i >= len("/tmp/") && string(text[i-len("/tmp/"):i]) == "/tmp/" {
		for end = i; end < len(text) && text[end] > ' ' && text[end] != '/'; {
			end++
		}
		return end, true
	}
	for end = i; end < len(text); end++ {
		if isDigit(text[end]) {
			varies = true
		} else if !isLetter(text[end]) {
			break
		}
	}
	return end, varies || isUnit(text, i, end)
}

// isUnit reports whether a word is the unit of the number before it, which changes as the number grows.
func isUnit(text []byte, start, end int) bool {
	if start < 2 || text[start-1] != ' ' || !isDigit(text[start-2]) {
		return false
	}
	switch string(text[start:end]) {
	case "ms", "s", "sec", "seconds", "min", "minutes", "B", "kB", "KB", "MB", "GB", "KiB", "MiB", "GiB":
		return true
	}
	return false
}

// isLoneZero reports whether a word is a 0 that counts something, and is no part of a time, a version or a name.
func isLoneZero(text []byte, start, end int) bool {
	if end-start != 1 || text[start] != '0' {
		return false
	}
	startsNumber := end+1 < len(text) && (text[end] == '.' || text[end] == ':') && isDigit(text[end+1])
	return !startsNumber && (start == 0 || text[start-1] == ' ' || text[start-1] == '=')
}
