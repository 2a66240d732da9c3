package expr

import (
	"cmp"
	"errors"
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// String converts v as interpolation does: null is empty, a collection is its kind.
func (v Value) String() string {
	switch v.kind {
	case KindNull:
		return ""
	case KindBool:
		return strconv.FormatBool(v.number != 0)
	case KindNumber:
		return formatNumber(v.number)
	case KindString:
		return v.text
	default:
		return v.kind.String()
	}
}

// Number converts v as comparison does. What has no numeric reading is NaN.
func (v Value) Number() float64 {
	switch v.kind {
	case KindNull, KindBool, KindNumber:
		return v.number
	case KindString:
		text := strings.TrimSpace(v.text)
		if text == "" {
			return 0
		}
		return parseNumber(text)
	default:
		return math.NaN()
	}
}

// Truthy reports whether v counts as true in a condition.
func (v Value) Truthy() bool {
	switch v.kind {
	case KindNull, KindBool, KindNumber:
		return v.number != 0 && !math.IsNaN(v.number)
	case KindString:
		return v.text != ""
	default:
		return true
	}
}

// Equal is the == operator: case is ignored, scalars of different kinds compare
// as numbers, and a collection equals only itself.
func Equal(a, b Value) bool {
	if a.kind == b.kind && !a.IsScalar() {
		return a.array == b.array && a.object == b.object
	}
	if a.kind == KindString && b.kind == KindString {
		return equalFold(a.text, b.text)
	}
	order, ok := compare(a, b)
	return ok && order == 0
}

// compare orders two values. It reports false when they have no order.
func compare(a, b Value) (int, bool) {
	if a.kind == KindString && b.kind == KindString {
		return strings.Compare(fold(a.text), fold(b.text)), true
	}
	x := a.Number()
	y := b.Number()
	return cmp.Compare(x, y), !math.IsNaN(x) && !math.IsNaN(y)
}

// formatNumber prints 15 significant digits, like .NET's "G15".
func formatNumber(n float64) string {
	switch {
	case n == 0:
		return "0"
	case math.IsInf(n, 1):
		return "Infinity"
	case math.IsInf(n, -1):
		return "-Infinity"
	}
	return strconv.FormatFloat(n, 'G', 15, 64)
}

func parseNumber(text string) float64 {
	switch text {
	case "Infinity", "+Infinity":
		return math.Inf(1)
	case "-Infinity":
		return math.Inf(-1)
	}
	if n, ok := ParseNumber(text); ok {
		return n
	}
	return math.NaN()
}

// ParseNumber reads the decimal, 0x and 0o forms that expressions and YAML 1.2 share.
// A decimal too large for a double is infinite.
func ParseNumber(text string) (float64, bool) {
	if len(text) > 2 && text[0] == '0' && (text[1] == 'x' || text[1] == 'o') {
		base := 16
		if text[1] == 'o' {
			base = 8
		}
		n, err := strconv.ParseUint(text[2:], base, 64)
		return float64(n), err == nil
	}
	// ParseFloat alone would also take "inf", "1_000" and hexadecimal floats.
	if strings.Trim(text, "0123456789+-.eE") != "" || strings.ContainsAny(text, "_xX") {
		return 0, false
	}
	n, err := strconv.ParseFloat(text, 64)
	return n, err == nil || errors.Is(err, strconv.ErrRange)
}

// foldRune follows .NET's OrdinalIgnoreCase, which never maps a non-ASCII letter to an ASCII one.
func foldRune(r rune) rune {
	if r == 'ı' || r == 'ſ' {
		return r
	}
	return unicode.ToUpper(r)
}

func fold(s string) string { return strings.Map(foldRune, s) }

func equalFold(a, b string) bool {
	for a != "" && b != "" {
		x, xSize := utf8.DecodeRuneInString(a)
		y, ySize := utf8.DecodeRuneInString(b)
		if x != y && foldRune(x) != foldRune(y) {
			return false
		}
		a = a[xSize:]
		b = b[ySize:]
	}
	return a == b
}
