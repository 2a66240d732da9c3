package mask

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
)

// minFragment keeps a short piece of a secret, which ordinary text may hold, from being hidden.
const minFragment = 6

// forms lists what to hide for one secret. No form spans lines, so text can be masked line by line.
func forms(secret string) []string {
	values := strings.FieldsFunc(secret, func(r rune) bool { return r == '\r' || r == '\n' })
	for i := range values {
		values[i] = strings.TrimSpace(values[i])
	}
	values = append(values, strings.TrimSpace(secret), secret)
	var all []string
	for _, value := range slices.Compact(values) {
		if strings.TrimSpace(value) != "" {
			all = slices.Concat(all, escapedForms(value), base64Forms(value), powerShellForms(value))
		}
	}
	return slices.DeleteFunc(all, func(form string) bool { return form == "" || strings.ContainsAny(form, "\r\n") })
}

func escapedForms(value string) []string {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // a string always encodes
	xml := strings.ReplaceAll(value, "&", "&amp;")
	for _, entity := range [][2]string{{"<", "&lt;"}, {">", "&gt;"}, {`"`, "&quot;"}, {"'", "&apos;"}} {
		xml = strings.ReplaceAll(xml, entity[0], entity[1])
	}
	escaped := []string{
		value,
		quoted.String()[1 : quoted.Len()-2],
		url.QueryEscape(value),
		strings.ReplaceAll(url.QueryEscape(value), "+", "%20"),
		xml,
		strings.ReplaceAll(value, `"`, `\"`),
		strings.ReplaceAll(value, "'", "''"),
		strings.ReplaceAll(value, "'", `'\''`), // as `set -x` prints it
	}
	if len(value) > 8 && value[0] == '"' && value[len(value)-1] == '"' {
		escaped = append(escaped, value[1:len(value)-1])
	}
	return escaped
}

// base64Forms covers the three alignments that the value can have inside encoded text.
func base64Forms(value string) []string {
	const wrapWidth = 76 // of the base64 command
	var encoded []string
	for shift := range min(3, len(value)) {
		rest := value[shift:]
		encoded = append(encoded, base64.StdEncoding.EncodeToString([]byte(rest)))
		// Whole groups encode alike whatever follows them, such as the newline from `echo`.
		if groups := rest[:len(rest)/3*3]; len(groups) >= minFragment {
			encoded = append(encoded, base64.StdEncoding.EncodeToString([]byte(groups)))
		}
	}
	for line := range slices.Chunk([]byte(value[:len(value)/3*3]), wrapWidth/4*3) {
		if len(line) >= minFragment {
			encoded = append(encoded, base64.StdEncoding.EncodeToString(line))
		}
	}
	return encoded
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
