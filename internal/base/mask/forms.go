package mask

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// minFragment keeps a short piece of a secret, which ordinary text may hold, from being hidden.
const minFragment = 6

// MaxFragmented bounds the start of a secret, whose base64 is also known in pieces.
const MaxFragmented = 8 << 10

// Base64 encodes each group of base64Bytes bytes as base64Chars characters.
const (
	base64Bytes = 3
	base64Chars = 4
)

// wholeForms lists the forms of a secret and of each of its lines. None spans lines, so text can be masked line by line.
func wholeForms(secret string) []string {
	var whole []string
	values := strings.FieldsFunc(secret, func(r rune) bool { return r == '\r' || r == '\n' })
	for i := range values {
		values[i] = strings.TrimSpace(values[i])
	}
	values = append(values, strings.TrimSpace(secret), secret)
	for _, value := range slices.Compact(values) {
		if strings.TrimSpace(value) != "" {
			whole = append(whole, slices.Concat(escapedForms(value), base64Forms(value), powerShellForms(value))...)
		}
	}
	return slices.DeleteFunc(whole, func(form string) bool { return form == "" || strings.ContainsAny(form, "\r\n") })
}

// escapedForms returns the value itself, and what quoting for JSON, URLs, XML and shells makes of it.
func escapedForms(value string) []string {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // A string always encodes.
	xml := strings.ReplaceAll(value, "&", "&amp;")
	for _, entity := range [][2]string{{"<", "&lt;"}, {">", "&gt;"}, {`"`, "&quot;"}, {"'", "&apos;"}} {
		xml = strings.ReplaceAll(xml, entity[0], entity[1])
	}
	inJSON := quoted.String()[len(`"`) : quoted.Len()-len("\"\n")]
	inURL := strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
	escaped := []string{
		value,
		inJSON,
		url.QueryEscape(value),
		inURL,
		strings.ReplaceAll(inURL, "%2F", "/"),
		asciiOnly(inJSON),
		xml,
		strings.ReplaceAll(value, `"`, `\"`),
		strings.ReplaceAll(value, "'", "''"),
		strings.ReplaceAll(value, "'", `'\''`), // as `set -x` prints it
		backslashed(value, "$`\"\\"),           // `export -p`
		backslashed(value, "$`\"\\' !&()*,;<>?[]^{|}"), // `printf %q`
	}
	if len(value) > minFragment+len(`""`) && value[0] == '"' && value[len(value)-1] == '"' {
		escaped = append(escaped, value[1:len(value)-1])
	}
	return escaped
}

// asciiOnly escapes JSON further, as Python does.
func asciiOnly(text string) string {
	var out strings.Builder
	for _, unit := range utf16.Encode([]rune(text)) {
		if unit < utf8.RuneSelf {
			out.WriteByte(byte(unit))
		} else {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

// backslashed puts a backslash before each character of text that is in special.
func backslashed(text, special string) string {
	var out strings.Builder
	for _, c := range []byte(text) {
		if strings.IndexByte(special, c) >= 0 {
			out.WriteByte('\\')
		}
		out.WriteByte(c)
	}
	return out.String()
}

// base64Forms covers the three alignments that the value can have inside encoded text.
func base64Forms(value string) []string {
	var encoded []string
	for shift := range min(base64Bytes, len(value)) {
		rest := value[shift:]
		encoded = append(encoded, base64.StdEncoding.EncodeToString([]byte(rest)))
		// Whole groups encode alike whatever follows them, such as the newline from `echo`.
		if groups := wholeGroups(rest); len(groups) >= minFragment {
			encoded = append(encoded, base64.StdEncoding.EncodeToString([]byte(groups)))
		}
	}
	return encoded
}

// wholeGroups returns as much of text as base64 encodes without padding.
func wholeGroups(text string) string { return text[:len(text)-len(text)%base64Bytes] }

// base64Fragments covers encoded text that is wrapped at any multiple of four columns:
// overlapping windows for the long pieces, and the short pieces at either end.
func base64Fragments(secret string) []string {
	const (
		group  = base64Chars
		window = 4 * group
	)
	value := strings.TrimSpace(secret[:min(len(secret), MaxFragmented)])
	var fragments []string
	for shift := range min(base64Bytes, len(value)) {
		rest := value[shift:]
		encoded := base64.StdEncoding.EncodeToString([]byte(wholeGroups(rest)))
		for start := 0; start+window <= len(encoded); start += group {
			fragments = append(fragments, encoded[start:start+window])
		}
		for size := 2 * group; size < min(window, len(encoded)); size += group {
			fragments = append(fragments, encoded[:size], encoded[len(encoded)-size:])
		}
	}
	return fragments
}

// powerShellForms covers the pieces that PowerShell's error messages print apart.
func powerShellForms(value string) []string {
	var pieces []string
	if i := strings.Index(value, "&+"); i >= 0 {
		pieces = []string{value[:i+2], value[min(i+3, len(value)):]}
	} else if i := strings.LastIndexByte(value, '&'); i >= 0 {
		pieces = []string{value[:i+1], value[i+1:]}
	}
	return slices.DeleteFunc(pieces, func(piece string) bool { return len(piece) < minFragment })
}
